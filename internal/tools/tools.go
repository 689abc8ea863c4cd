// Package tools holds the tools that Countersign runs itself: files and a shell
// in the run's workspace, fetch_url, send_email, and those that a config
// declares from a command or an HTTP request. They do their work and label
// their output; whether they may run is the gate's business.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/schema"
)

// format is the argument by which a model asks for more.
type format struct {
	Format string `json:"response_format,omitempty" jsonschema:"enum=concise,enum=detailed,default=concise"`
}

func (f format) detailed() bool { return f.Format == "detailed" }

// writing holds the arguments that every write takes. The gate acts on both.
type writing struct {
	DryRun bool   `json:"dry_run,omitempty" jsonschema_description:"Only show what would happen."`
	Key    string `json:"idempotency_key,omitempty" jsonschema:"minLength=1,maxLength=128" jsonschema_description:"Any unique text. Use the same one when you retry."`
}

// writes declares the arguments of writing to the gate.
func writes(t countersign.Tool) countersign.Tool {
	t.DryRun, t.IdempotencyKey = "dry_run", "idempotency_key"
	return t
}

// define gives t the schema of In, and run as its Run.
func define[In any](t countersign.Tool, run func(context.Context, countersign.Request, In) (countersign.Output, error)) (countersign.Tool, error) {
	t.Run = func(ctx context.Context, req countersign.Request) (countersign.Output, error) {
		var in In
		if err := json.Unmarshal(req.Arguments, &in); err != nil {
			return notStarted(errors.New("write whole numbers without a fraction or exponent"))
		}
		return run(ctx, req, in)
	}
	var err error
	t.InputSchema, err = schema.For[In]()
	return t, err
}

// failed is a definite failure, in words that say what to do instead.
func failed(format string, args ...any) countersign.Output {
	return countersign.Output{Text: fmt.Sprintf(format, args...), Failed: true}
}

// notStarted says that nothing happened. The text of err must be our own.
func notStarted(err error) (countersign.Output, error) {
	return countersign.Output{}, fmt.Errorf("%w: %w", countersign.ErrNotStarted, err)
}

// A scrubber masks secrets. Text is scrubbed before it is cut, since the gate
// would not know half a secret.
type scrubber func(string) string

// boundary moves a byte offset back to the start of a character.
func boundary(text string, at int) int {
	at = min(max(at, 0), len(text))
	for at > 0 && at < len(text) && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}

// ends keeps the start and, since failures are told there, more of the end.
func (scrub scrubber) ends(text string, limit int, advice string) string {
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) > limit {
		text = scrub(text)
	}
	if len(text) <= limit {
		return text
	}
	head, tail := boundary(text, limit/4), boundary(text, len(text)-limit*3/4)
	return fmt.Sprintf("%s\n[%d bytes are left out. %s]\n%s", text[:head], tail-head, advice, text[tail:])
}
