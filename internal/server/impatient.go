package server

import (
	"net/http"
	"time"
)

// A client has writePatience to take each writeChunk of an answer.
const (
	writePatience = 30 * time.Second
	writeChunk    = 1 << 20
)

// impatient keeps a client that does not read from holding an answer in memory.
// Unlike a server's WriteTimeout, it does not count the time between writes, in
// which a call may run or wait for a person.
func impatient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		out := &impatientWriter{ResponseWriter: w, control: *http.NewResponseController(w), multiplexed: r.ProtoMajor > 1}
		next.ServeHTTP(out, r)
		out.arm() // for what is still buffered
	})
}

type impatientWriter struct {
	http.ResponseWriter
	control     http.ResponseController
	multiplexed bool
	deadline    time.Time
}

func (w *impatientWriter) arm() {
	if time.Until(w.deadline) < writePatience-time.Second {
		w.set(time.Now().Add(writePatience))
	}
}

// disarm matters to HTTP/2, where a deadline ends a stream though nothing is being written.
func (w *impatientWriter) disarm() {
	if w.multiplexed {
		w.set(time.Time{})
	}
}

func (w *impatientWriter) set(deadline time.Time) {
	w.deadline = deadline
	_ = w.control.SetWriteDeadline(deadline) // It fails only on a closed connection, where writing does too.
}

func (w *impatientWriter) Write(data []byte) (written int, err error) {
	defer w.disarm()
	for {
		w.arm()
		n, err := w.ResponseWriter.Write(data[written:min(written+writeChunk, len(data))])
		if written += n; err != nil || written == len(data) {
			return written, err
		}
	}
}

func (w *impatientWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *impatientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
