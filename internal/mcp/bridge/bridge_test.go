package bridge

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAClientThatNeverReadsCannotPileUpAnswers(t *testing.T) {
	served := make(chan struct{}, 2*maxRequests)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":0,"result":{}}`)
		served <- struct{}{}
	}))
	defer gateway.Close()
	in, client := io.Pipe()
	unread, out := io.Pipe()
	ended := make(chan error)
	go func() {
		ended <- Serve(t.Context(), in, out, Options{Find: func(context.Context, bool) (Target, error) { return Target{URL: gateway.URL}, nil }})
	}()
	ping := func(id int) { fmt.Fprintf(client, `{"jsonrpc":"2.0","id":%d,"method":"ping"}`+"\n", id) }
	for id := range maxRequests {
		ping(id)
		<-served
	}
	ping(maxRequests)
	select {
	case <-served:
		t.Error("a request past the limit was relayed")
	case <-time.After(100 * time.Millisecond): // room for one that must not come
	}
	_, _ = client.Close(), unread.Close()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
