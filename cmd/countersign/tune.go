package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneRuntime suits Go's runtime to a server, where the user has not.
func tuneRuntime() {
	// A thread keeps its processor while it writes or syncs the store, which would
	// leave a small machine's cores idle.
	const leastProcessors = 4
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastProcessors {
		runtime.GOMAXPROCS(leastProcessors)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
}

// paceCollector suits the garbage collector to a live heap of a few megabytes. By
// default a collection would come every hundred calls, while a burst of large
// results could double the heap.
func paceCollector() {
	time.AfterFunc(250*time.Millisecond, func() {
		debug.FreeOSMemory() // An idle server would never collect what start-up left.
		setHeadroom(struct{}{})
	})
}

// setHeadroom lets the heap grow by 12 MiB and half of what a collection must scan,
// which leaves out the bytes of results. It does so again after each collection.
func setHeadroom(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, headroom := max(heap[0].Value.Uint64(), 4<<20), 12<<20+heap[1].Value.Uint64()/2
	debug.SetGCPercent(int(1 + 100*headroom/live)) //nolint:gosec // What is scanned is live, so it is small.
	runtime.AddCleanup(new(*byte), setHeadroom, struct{}{})
}
