module holdfast/bench/peers

go 1.19

require golang.org/x/sync v0.11.0
