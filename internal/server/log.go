package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/scrub"
)

// NewLogger returns the logger that the settings ask for. Each record is one line.
func NewLogger(w io.Writer, settings config.Log) *slog.Logger {
	opts := &slog.HandlerOptions{Level: settings.Least()}
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}

// scrubLog has the gate scrub all that the server logs. Until there is a gate,
// the first config's secrets are all that there is to know.
func (s *Server) scrubLog() {
	early := sync.OnceValues(func() (*scrub.Scrubber, error) {
		return scrub.New(scrub.Options{Known: s.opts.Config.Policy().Secrets})
	})
	s.log = slog.New(scrubbing{s.log.Handler(), func(text string) string {
		if gate := s.logGate.Load(); gate != nil {
			return gate.Scrub(text)
		}
		scrubber, err := early()
		if err != nil {
			return "(withheld, since it could not be scrubbed)"
		}
		return scrubber.Text(text)
	}})
}

// scrubbing scrubs a record's message and values before its Handler encodes them.
type scrubbing struct {
	slog.Handler
	scrub func(string) string
}

func (h scrubbing) Handle(ctx context.Context, r slog.Record) error {
	clean := slog.NewRecord(r.Time, r.Level, h.scrub(r.Message), r.PC)
	for a := range r.Attrs {
		clean.AddAttrs(h.attr(a))
	}
	return h.Handler.Handle(ctx, clean)
}

func (h scrubbing) WithAttrs(attrs []slog.Attr) slog.Handler {
	return scrubbing{h.Handler.WithAttrs(h.attrs(attrs)), h.scrub}
}

func (h scrubbing) WithGroup(name string) slog.Handler {
	return scrubbing{h.Handler.WithGroup(name), h.scrub}
}

func (h scrubbing) attrs(attrs []slog.Attr) (clean []slog.Attr) {
	for _, a := range attrs {
		clean = append(clean, h.attr(a))
	}
	return clean
}

func (h scrubbing) attr(a slog.Attr) slog.Attr {
	switch value := a.Value.Resolve(); value.Kind() {
	case slog.KindGroup:
		return slog.GroupAttrs(a.Key, h.attrs(value.Group())...)
	case slog.KindString, slog.KindAny:
		if raw, ok := value.Any().([]byte); ok {
			return slog.String(a.Key, h.scrub(string(raw)))
		}
		return slog.String(a.Key, h.scrub(fmt.Sprint(value.Any())))
	default:
		return a
	}
}
