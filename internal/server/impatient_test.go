package server

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener whose connections have no buffer.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return new(net.TCPAddr) }
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestAnAnswerWaitsForASlowClientButNotForOneThatStopsReading(t *testing.T) {
	const size = 8 * writeChunk
	for _, reads := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			listener, written := make(pipes), make(chan error, 1)
			server := http.Server{Handler: impatient(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_ = http.NewResponseController(w).Flush()
				time.Sleep(time.Hour) // the call runs
				_, err := w.Write(make([]byte, size))
				written <- err
			}))}
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			client, served := net.Pipe()
			defer client.Close()
			listener <- served
			_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
			resp, err := http.ReadResponse(bufio.NewReader(client), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			for ; reads && err == nil; time.Sleep(writePatience / 3) {
				_, err = io.CopyN(io.Discard, resp.Body, writeChunk)
			}
			select {
			case err := <-written:
				if (err == nil) != reads {
					t.Errorf("the client reads: %t; the write ended with %v", reads, err)
				}
			case <-time.After(time.Hour + 2*writePatience):
				t.Error("the answer is still held")
				_ = client.Close()
			}
		})
	}
}
