package chat

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/client"
)

func TestALineTypedAheadApprovesNothing(t *testing.T) {
	console := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			<-r.Context().Done()
		case r.URL.Path == chatPath:
			_, _ = io.WriteString(w, `{"status":"needs_approval","actions":[{"id":"a"}]}`)
		default:
			http.Error(w, "a decision was sent", http.StatusTeapot)
		}
	}))
	defer console.Close()
	early := make(chan typed, 1)
	early <- typed{"y", time.Now()}
	close(early)
	keyboard := Terminal{Client: &client.Client{URL: console.URL}, Out: io.Discard, Interactive: true, input: early}
	if err := keyboard.Say(t.Context(), "Delete it."); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}
