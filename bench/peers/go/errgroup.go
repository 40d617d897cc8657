package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

func init() {
	drivers["errgroup-http"] = func(setting Setting) func(int) Operation {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}
		url, size := setting.Text("url"), setting.Number("bytes")
		return fanOut(setting, func(ctx context.Context, _ int) ([]byte, error) {
			response, err := client.Do(must(http.NewRequestWithContext(ctx, "GET", url, nil)))
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			body := make([]byte, response.ContentLength)
			_, err = io.ReadFull(response.Body, body)
			return body, err
		}, func(_ int, body []byte) bool { return len(body) == size })
	}

	drivers["errgroup-tasks"] = func(setting Setting) func(int) Operation {
		return fanOut(setting, func(_ context.Context, item int) (int, error) {
			spin(time.Microsecond)
			return 2 * item, nil
		}, func(item, result int) bool { return result == 2*item })
	}
}

func fanOut[T any](setting Setting, task func(context.Context, int) (T, error),
	isRight func(int, T) bool) func(int) Operation {
	items, limit := setting.Number("items"), setting.Number("limit")
	operation := func(*Lap) error {
		group, ctx := errgroup.WithContext(context.Background())
		group.SetLimit(limit)
		results := make([]T, items)
		for i := range results {
			item := i
			group.Go(func() (err error) {
				results[item], err = task(ctx, item)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for item, result := range results {
			if !isRight(item, result) {
				return fmt.Errorf("result %d is wrong", item)
			}
		}
		return nil
	}
	return func(int) Operation { return operation }
}
