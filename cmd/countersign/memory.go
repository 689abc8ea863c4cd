package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

// paceCollector suits the garbage collector to a server until ctx ends, unless
// the user has set GOGC. The server's live heap is a few megabytes, so by default
// a collection would come every hundred calls, while a burst of large results
// could double the heap. This leaves 12 MiB and half the live heap between
// collections. The ballast that does it is never touched, and so takes no memory.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	select {
	case <-time.After(300 * time.Millisecond):
	case <-ctx.Done():
		return
	}
	ballast := make([]byte, 24<<20)
	debug.SetGCPercent(50)
	debug.FreeOSMemory() // An idle server would never collect what start-up left.
	<-ctx.Done()
	runtime.KeepAlive(ballast)
}
