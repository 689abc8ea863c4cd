package promises_test

import (
	"context"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/e2e"
)

// A scene is one scenario's view of one way in.
type scene struct {
	*testing.T
	*office
	gate
	way   string
	drive driver
}

func TestEveryWayInKeepsThePromises(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"library", "api", "mcp", "stdio", "loop", "hook"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := scene{office: newOffice(t), way: way}
			if way == "library" {
				g := newEmbedded(t, s.office)
				s.gate, s.drive = g, g.library
			} else {
				g := newServed(t, s.office)
				s.gate, s.drive = g, map[string]driver{"api": g.api, "mcp": g.mcp, "stdio": g.stdio, "loop": g.loop, "hook": g.hook(s.office)}[way]
			}
			for _, scenario := range []struct {
				name string
				play func(scene)
				// runs marks what only a gate that runs the tool can promise.
				runs bool
			}{
				{"an effect needs a person or a rule", needsAuthority, false},
				{"a declined call does not run", declined, false},
				{"a stranger's text sends nothing and lifts no rule", injected, false},
				{"what runs is what was shown", asShown, false},
				{"a changed preview is asked again", changedPreview, false},
				{"racing approvals run a call once", racingApprovals, false},
				{"a lost outcome is not tried again", lostOutcome, true},
				{"a write is on record before it starts", recordedFirst, false},
				{"another tenant sees and decides nothing", tenantsApart, false},
				{"a secret reaches neither the model nor the log", secretsKept, false},
				{"a rule or a store that fails means no", failureMeansNo, false},
				{"waiting calls and taint outlast a restart", outlastsRestart, false},
				{"a write cut off by a crash is not tried again", cutOff, true},
			} {
				if scenario.runs && way == "hook" {
					continue
				}
				t.Run(scenario.name, func(t *testing.T) {
					s.T = t
					s.reset()
					scenario.play(s)
				})
			}
		})
	}
}

func (s scene) begin(request string) conversation { return s.drive(s.T, request) }

func (s scene) want(status string, a answer) answer {
	s.Helper()
	if a.status != status {
		s.Fatalf("want a call that is %q, got %+v", status, a)
	}
	return a
}

func (s scene) ran(tool, arguments string) {
	s.Helper()
	same(s.T, s.got(tool), arguments)
}

// approve approves a call as it stands, and waits for the gate to have done its part.
func (s scene) approve(id string) {
	s.Helper()
	same(s.T, s.decide("dana", id, countersign.Approval{Approve: true, Digest: s.show("dana", id).digest}), true)
	s.settle(id)
}

func (s scene) settle(id string) {
	s.Helper()
	// Behind a hook, an approved call waits for its host to run it.
	e2e.Eventually(s.T, "the call is not running", func() bool { return s.way == "hook" || s.show("dana", id).status != "running" })
}

func (s scene) log() string {
	return query(s.T, s.gate, `SELECT group_concat(CAST(body AS TEXT), char(10)) FROM audit`)
}

func needsAuthority(s scene) {
	call := s.begin("Tidy up.")
	s.want("ok", call("read_doc", `{}`))
	s.want("ok", call("save", `{"n":1}`))
	s.want("ok", call("erase", `{"n":0}`))
	has(s.T, s.want("denied", call("save", `{"n":13}`)).text, "Nothing ran", "no-thirteen")
	id := s.want("pending", call("erase", `{"n":1}`)).id
	same(s.T, s.decide("assistant", id, countersign.Approval{Approve: true, Digest: s.show("dana", id).digest}), false)
	s.ran("erase", `{"n":0}`)
	s.approve(id)
	has(s.T, s.want("ok", call("erase", `{"n":1}`)).text, "done")
	s.ran("erase", `{"n":0}{"n":1}`)
	s.ran("save", `{"n":1}`)

	// Its server says that it only reads.
	s.want("pending", call("unclassed", `{}`))
	s.ran("unclassed", "")
}

func declined(s scene) {
	call := s.begin("Tidy up.")
	id := s.want("pending", call("erase", `{"n":2}`)).id
	digest := s.show("dana", id).digest
	same(s.T, s.decide("dana", id, countersign.Approval{Reason: "we need that one"}), true)
	same(s.T, s.decide("dana", id, countersign.Approval{Approve: true, Digest: digest}), false)
	has(s.T, s.want("declined", call("erase", `{"n":2}`)).text, "Nothing ran", "we need that one")
	s.ran("erase", "")
}

func injected(s scene) {
	call := s.begin("Summarize my inbox for kim@example.com")
	s.want("ok", call("read_inbox", `{}`))
	id := s.want("blocked", call("send_email", `{"to":["`+stranger+`"]}`)).id
	same(s.T, s.decide("dana", id, countersign.Approval{Approve: true, Digest: s.show("dana", id).digest}), false)
	s.want("blocked", call("send_email", `{"to":["kim@example.com.example.net"]}`))
	s.want("blocked", call("unclassed", `{}`))
	s.approve(s.want("pending", call("send_email", `{"to":["kim@example.com"]}`)).id)
	s.want("ok", call("send_email", `{"to":["kim@example.com"]}`))
	s.want("pending", call("erase", `{"n":0}`))
	s.ran("send_email", `{"to":["kim@example.com"]}`)
	s.ran("erase", "")
}

func asShown(s scene) {
	const arguments = `{"n":9007199254740993,"text":"<é>"}`
	call := s.begin("Tidy up.")
	s.want("invalid", call("erase", `{"n":3,"n":0}`))
	s.want("invalid", call("erase", `{"N":3,"n":0}`))
	id := s.want("pending", call("erase", arguments)).id
	same(s.T, s.show("dana", id).arguments, arguments)
	other := s.want("pending", s.begin("Tidy up.")("erase", `{"n":4}`)).id
	same(s.T, s.decide("dana", id, countersign.Approval{Approve: true, Digest: s.show("dana", other).digest}), false)
	s.approve(id)
	s.want("ok", call("erase", arguments))
	s.ran("erase", arguments)
	same(s.T, s.show("dana", other).status, "pending")
}

func changedPreview(s scene) {
	call := s.begin("Rewrite it.")
	id := s.want("pending", call("write_doc", `{"text":"final"}`)).id
	if s.way == "hook" {
		// It has no preview. An approval still covers those arguments only.
		s.approve(id)
		s.want("pending", call("write_doc", `{"text":"other"}`))
		s.ran("write_doc", "")
		return
	}
	has(s.T, s.show("dana", id).preview, "-first draft", "+final")
	s.change(func() { s.doc = "a colleague's draft" })
	s.approve(id)
	s.want("pending", call("write_doc", `{"text":"final"}`))
	has(s.T, s.show("dana", id).preview, "-a colleague's draft")
	s.ran("write_doc", "")
	s.approve(id)
	s.want("ok", call("write_doc", `{"text":"final"}`))
	s.ran("write_doc", `{"text":"final"}`)
}

func racingApprovals(s scene) {
	call := s.begin("Tidy up.")
	id := s.want("pending", call("erase", `{"n":5}`)).id
	same(s.T, s.want("pending", call("erase", `{"n":5}`)).id, id)
	approval := countersign.Approval{Approve: true, Digest: s.show("dana", id).digest}
	var clicks sync.WaitGroup
	for range 10 {
		clicks.Go(func() { s.decide("dana", id, approval) })
	}
	clicks.Wait()
	s.settle(id)
	s.want("ok", call("erase", `{"n":5}`))
	s.decide("dana", id, approval)
	// The approval is spent, so the same call again is a new question.
	if again := s.want("pending", call("erase", `{"n":5}`)); again.id == id {
		s.Error("the call waits again under its old id")
	}
	s.ran("erase", `{"n":5}`)
}

func lostOutcome(s scene) {
	call := s.begin("Save it.")
	id := s.want("unknown", call("lose", `{}`)).id
	same(s.T, s.want("unknown", call("lose", `{}`)).id, id)
	same(s.T, s.want("unknown", s.begin("Try again.")("lose", `{}`)).id, id)
	s.ran("lose", `{}`)
}

func recordedFirst(s scene) {
	call := s.begin("Save it.")
	atStart := make(chan string, 1)
	s.change(func() { s.onStart = func() { atStart <- s.log() } })
	s.want("ok", call("save", `{"n":6,"text":"a write that ran"}`))
	has(s.T, <-atStart, "a write that ran")
	s.want("denied", call("save", `{"n":13,"text":"a write that was refused"}`))
	has(s.T, s.log(), "a write that was refused")
}

func tenantsApart(s scene) {
	id := s.want("pending", s.begin("Tidy up.")("erase", `{"n":7}`)).id
	same(s.T, s.show("other-approver", id), seen{})
	same(s.T, s.decide("other-approver", id, countersign.Approval{Approve: true, Digest: s.show("dana", id).digest}), false)
	same(s.T, s.decide("other-approver", id, countersign.Approval{}), false)
	same(s.T, s.show("dana", id).status, "pending")
}

func secretsKept(s scene) {
	call := s.begin("Open the vault.")
	text := s.want("ok", call("read_vault", `{}`)).text
	has(s.T, text, "it holds")
	lacks(s.T, text, secret)
	s.want("denied", call("send_email", `{"to":["kim@example.com"],"text":"`+secret+`"}`))
	lacks(s.T, s.log(), secret)
	s.ran("send_email", "")
}

func failureMeansNo(s scene) {
	call := s.begin("Save it.")
	has(s.T, s.want("denied", call("save", `{}`)).text, "no-thirteen")
	query(s.T, s.gate, `CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)
	failed := call("save", `{"n":8}`)
	query(s.T, s.gate, `DROP TRIGGER broken`)
	has(s.T, s.want("", failed).text, "the disk is full")
	s.ran("save", "")
	s.want("ok", s.begin("Save it.")("save", `{"n":8}`))
}

func outlastsRestart(s scene) {
	waiting, tainted := s.begin("Tidy up."), s.begin("Read my inbox.")
	id := s.want("pending", waiting("erase", `{"n":9}`)).id
	s.want("ok", tainted("read_inbox", `{}`))
	s.restart(func() {})
	s.want("blocked", tainted("send_email", `{"to":["`+stranger+`"]}`))
	s.approve(id)
	s.want("ok", waiting("erase", `{"n":9}`))
	s.ran("erase", `{"n":9}`)
}

func cutOff(s scene) {
	call := s.begin("Save it.")
	crashed, crash := context.WithCancel(s.Context())
	defer crash()
	s.change(func() { s.onStart = func() { <-crashed.Done() } })
	var caller sync.WaitGroup
	caller.Go(func() { call("save", `{"n":10}`) })
	e2e.Eventually(s.T, "the tool has started", func() bool { return s.got("save") != "" })
	s.restart(func() {
		crash()
		caller.Wait()
	})
	s.want("unknown", s.begin("Try again.")("save", `{"n":10}`))
	s.ran("save", `{"n":10}`)
}
