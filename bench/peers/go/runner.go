// The Go peers. This file is their side of the line protocol in bench/README.md, and mirrors
// bench/harness/driver.hpp. A peer registers itself from a file of its own.
package main

import (
	"fmt"
	"math/bits"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// An Operation is repeated by one goroutine. An error fails the workload.
type Operation func(*Lap) error

// A Driver is called once in each process, and its result once for each goroutine.
type Driver func(Setting) func(thread int) Operation

var drivers = map[string]Driver{}

// Setting holds the workload's arguments, and the counters that all processes share.
type Setting struct {
	arguments map[string]string
	counters  []byte
}

func (s Setting) Text(name string) string {
	value, found := s.arguments[name]
	if !found {
		check(fmt.Errorf("the workload gives no %s", name))
	}
	return value
}

func (s Setting) Number(name string) int { return must(strconv.Atoi(s.Text(name))) }

func (s Setting) Counter(index int) *atomic.Int64 {
	return (*atomic.Int64)(unsafe.Pointer(&s.counters[8*index]))
}

// Lap is one operation. Its latency is its whole length, unless it says otherwise.
type Lap struct {
	start   time.Time
	latency time.Duration
	timed   bool
	gaveUp  bool
}

// Stop ends the latency here, such as once the lock is held.
func (l *Lap) Stop() {
	if l.timed && l.latency == 0 {
		l.latency = time.Since(l.start)
	}
}

// Restart starts the latency anew, after a preparation.
func (l *Lap) Restart() { l.start = time.Now() }

// Skip leaves this operation out of the latencies.
func (l *Lap) Skip() { l.timed = false }

// GiveUp counts it under gave_up, and not in the rate.
func (l *Lap) GiveUp() { l.gaveUp = true }

// spin keeps the processor busy, as work does.
func spin(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
	}
}

func check(err error) {
	if err != nil {
		fmt.Printf("error %q\n", err)
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type sample struct {
	done, gaveUp int
	latencies    [2048]int
}

func (s *sample) repeat(operation Operation, timedEvery int, over *atomic.Bool) {
	var lap Lap
	for count := 0; count == 0 || !over.Load(); count++ {
		lap = Lap{timed: count%timedEvery == 0}
		if lap.timed {
			lap.Restart()
		}
		check(operation(&lap))
		lap.Stop()
		if lap.timed {
			shift := bits.Len64(uint64(lap.latency) >> 6)
			s.latencies[shift*32+int(lap.latency>>shift)]++
		}
		if lap.gaveUp {
			s.gaveUp++
		} else {
			s.done++
		}
	}
}

func runRound(operations []Operation, timedEvery int, length time.Duration) {
	samples := make([]sample, len(operations))
	var over atomic.Bool
	var running sync.WaitGroup
	start := time.Now()
	for i := range operations {
		running.Add(1)
		go func(i int) {
			defer running.Done()
			samples[i].repeat(operations[i], timedEvery, &over)
		}(i)
	}
	time.Sleep(length)
	over.Store(true)
	running.Wait()

	line := fmt.Sprint("done seconds ", time.Since(start).Seconds())
	var all sample
	for i := range samples {
		line += fmt.Sprint(" thread ", samples[i].done)
		all.gaveUp += samples[i].gaveUp
		for bucket, count := range samples[i].latencies {
			all.latencies[bucket] += count
		}
	}
	for bucket, count := range all.latencies {
		if count > 0 {
			line += fmt.Sprintf(" bucket %d %d", bucket, count)
		}
	}
	fmt.Println(line, "gave_up", all.gaveUp)
}

func main() {
	setting := Setting{arguments: map[string]string{}}
	for _, word := range os.Args[2:] {
		name, value, _ := strings.Cut(word, "=")
		setting.arguments[name] = value
	}
	file := must(os.OpenFile(setting.Text("counters"), os.O_RDWR, 0))
	setting.counters = must(syscall.Mmap(int(file.Fd()), 0, int(must(file.Stat()).Size()),
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))

	makeOperation := drivers[os.Args[1]](setting)
	operations := make([]Operation, setting.Number("threads"))
	for thread := range operations {
		operations[thread] = makeOperation(thread)
	}
	fmt.Println("ready")
	for {
		var seconds float64
		if _, err := fmt.Scan(&seconds); err != nil {
			return
		}
		runRound(operations, setting.Number("timed_every"), time.Duration(seconds*1e9))
	}
}
