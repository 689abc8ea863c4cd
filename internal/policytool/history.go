// Package policytool treats a policy as code: it tests, explains, replays and
// lints one, and drafts rules from the log. Every verdict here comes from the
// gate's own decision code.
package policytool

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/policy"
)

// ReadLog calls visit with each entry of JSON Lines from `audit export`.
func ReadLog(r io.Reader, visit func(*audit.Entry)) error {
	const longestLine = 16 << 20
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, longestLine)
	for n := 1; lines.Scan(); n++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		var e audit.Entry
		if err := json.Unmarshal(line, &e); err != nil || e.Event == "" {
			return fmt.Errorf("line %d is not a log record; give the JSON Lines that `countersign audit export` writes, in UTF-8", n)
		}
		visit(&e)
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read the log: %w", err)
	}
	return nil
}

// intended returns the verdict that the policy gave, enforced or not.
func intended(e *audit.Entry) policy.Verdict {
	if e.Observed != "" {
		return policy.Verdict(e.Observed)
	}
	return policy.Verdict(e.Verdict)
}

// An answer is what people made of a stopped call.
type answer int

const (
	unanswered answer = iota
	approved
	declined
	observed // it ran, in observe mode
)

// A stop is a call that was asked about or blocked.
type stop struct {
	*audit.Entry
	answer answer
}

// maxStops bounds a History's memory. Past it, the older half is forgotten.
const maxStops = 20_000

// A History gathers the calls that a policy stopped, and what people then
// decided. The zero History is empty.
type History struct {
	stops  []*stop
	byCall map[string]*stop
}

// Add takes in the next entry of the log, and may keep it. Only the events call,
// edit and decision count.
func (h *History) Add(e *audit.Entry) {
	switch s := h.byCall[e.Call]; {
	case e.Event == audit.EventCall && e.Kind == "" && (intended(e) == policy.Ask || intended(e) == policy.Block):
		h.keep(e)
	case s == nil || s.answer == declined:
	case e.Event == audit.EventEdit, e.Event == audit.EventDecision && e.Status == "declined":
		// A call that had to be edited was not fit to run as it was made.
		s.answer = declined
	case e.Event == audit.EventDecision && e.Status == "running":
		s.answer = approved
	}
}

func (h *History) keep(e *audit.Entry) {
	if h.byCall == nil {
		h.byCall = map[string]*stop{}
	}
	if len(h.stops) == maxStops {
		for _, old := range h.stops[:maxStops/2] {
			delete(h.byCall, old.Call)
		}
		h.stops = append(h.stops[:0], h.stops[maxStops/2:]...)
	}
	s := &stop{Entry: e}
	if e.Observed != "" {
		s.answer = observed
	}
	h.stops, h.byCall[e.Call] = append(h.stops, s), s
}

// builtIn reports whether a verdict came from the decision table and not from
// one of the operator's rules.
func builtIn(rule string) bool {
	return strings.HasPrefix(rule, "risk:") || strings.HasPrefix(rule, "taint:")
}
