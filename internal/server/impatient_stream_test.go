package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStreamMayBeSilentForLongerThanAClientMayKeepAWriteWaiting(t *testing.T) {
	for _, multiplexed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			protocols := new(http.Protocols)
			protocols.SetHTTP1(!multiplexed)
			protocols.SetUnencryptedHTTP2(multiplexed)
			listener := make(pipes)
			server := http.Server{Protocols: protocols, Handler: impatient(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, "written ")
				time.Sleep(2 * writePatience)
				_ = http.NewResponseController(w).Flush()
				time.Sleep(2 * writePatience)
				_, _ = io.WriteString(w, "and left in the buffer")
				time.Sleep(2 * writePatience)
			}))}
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			client := http.Transport{Protocols: protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				listener <- far
				return near, nil
			}}
			defer client.CloseIdleConnections()
			for range 2 {
				r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://server.test/", nil)
				resp, err := client.RoundTrip(r)
				if err != nil {
					t.Fatal(err)
				}
				got, err := io.ReadAll(resp.Body)
				if _ = resp.Body.Close(); string(got) != "written and left in the buffer" || err != nil || (resp.ProtoMajor == 2) != multiplexed {
					t.Errorf("%s: %q, %v", resp.Proto, got, err)
				}
			}
		})
	}
}
