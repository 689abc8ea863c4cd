package upstream

import (
	"fmt"
	"testing"
	"time"
)

func TestAServerThatKeepsDyingIsRestartedLessAndLessOften(t *testing.T) {
	var wait backoff
	var waits []time.Duration
	for range 11 {
		waits = append(waits, wait.after(time.Now()))
	}
	waits = append(waits, wait.after(time.Now().Add(-time.Hour))) // this one lived for an hour
	if got := fmt.Sprint(waits); got != "[100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 12.8s 25.6s 30s 30s 100ms]" {
		t.Error(got)
	}
}
