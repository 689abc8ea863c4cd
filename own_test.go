package countersign_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	cs "github.com/countersign-dev/countersign"
)

func TestABoundArgumentIsHiddenAndCannotBeChosen(t *testing.T) {
	var tool spy
	def := look
	def.InputSchema = json.RawMessage(`{"type":"object","required":["org"],"properties":{"org":{"type":"string"},"q":{}},"additionalProperties":true}`)
	def.Bind = map[string]string{"org": "caller.tenant"}
	g := newWorld(t).gate(cs.Policy{}, tool.tool(def))
	if shown := string(g.Tools(g.Agent)[0].Definition); strings.Contains(shown, `"org"`) {
		t.Error(shown)
	}
	g.Want(cs.Invalid, "", "look", `{"org":"rival"}`)
	g.Want(cs.Invalid, "", "look", `{"ORG":"rival"}`)
	g.Want(cs.OK, "", "look", `{"q":1}`)
	tool.want(t, 1)
	equal(t, string(tool.requests[0].Arguments), `{"q":1,"org":"test"}`)
}

func TestForeignAndMissingLookTheSameAndNobodyIsAsked(t *testing.T) {
	type object struct {
		ID string `json:"id"`
	}
	owners := map[string]string{"mine": "agent", "theirs": "someone"}
	find := cs.Func(cs.Tool{Name: "find", Risk: cs.Read, Hidden: true}, func(_ context.Context, _ cs.Caller, in object) (map[string]string, error) {
		if owners[in.ID] == "" {
			return nil, errors.New("no such object")
		}
		return map[string]string{"owner": owners[in.ID]}, nil
	})
	byFunc, byLookup, byEvidence := remove, remove, remove
	byFunc.Owns = cs.Typed(func(_ context.Context, c cs.Caller, in object) (bool, error) { return owners[in.ID] == c.Person(), nil })
	byLookup.OwnsWith = &cs.OwnerLookup{Tool: "find", Arguments: map[string]string{"id": "args.id"}, When: "result.owner == caller.person"}
	byEvidence.GivenIDs = []string{"id"}
	for _, def := range []cs.Tool{byFunc, byLookup, byEvidence} {
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), find, saying(look, "your objects: mine"))
		g.Want(cs.OK, "", "look", `{}`)
		equal(t, g.Want(cs.Denied, "", "remove", `{"id":"theirs"}`).Text(), g.Want(cs.Denied, "", "remove", `{"id":"gone"}`).Text())
		equal(t, g.Approve(g.Want(cs.Pending, "", "remove", `{"id":"mine"}`).ID).Status, cs.OK)

		// What the gate looked up is not the agent's to read.
		records, _, err := g.Records(t.Context(), g.Approver, cs.Query{Run: must(g.Run(t.Context(), g.Agent, "")).ID})
		check(t, err)
		for _, rec := range records {
			if _, err := g.Result(t.Context(), g.Agent, rec.ID, 0); (rec.Kind != "") != errors.Is(err, cs.ErrNotFound) {
				t.Errorf("a %q call gave %v", rec.Kind, err)
			}
		}
	}
}

func TestACallerSeesOnlyTheToolsThatItMayUse(t *testing.T) {
	var tool spy
	reserved := save
	reserved.Callers = []string{"test/ops-*"}
	rules := []cs.Rule{{Tool: "remove", When: `caller.name == "agent"`, Verdict: cs.Deny}, {Tool: "look", When: `has(args.all)`, Verdict: cs.Deny}}
	g := newWorld(t).gate(cs.Policy{Rules: rules}, tool.tool(reserved), tool.tool(remove), tool.tool(look))
	names := func(c cs.Caller) (list string) {
		for _, info := range g.Tools(c) {
			list += info.Name + " "
		}
		return list
	}
	ops, limited := caller("ops-1", "test", cs.Agent), caller("ops-2", "test", cs.Agent)
	limited.Tools = []string{"sa*"}
	equal(t, names(g.Agent)+"| "+names(ops)+"| "+names(limited), "look | save remove look | save ")
	equal(t, names(caller("ops-1", "other", cs.Agent)), "remove look ")

	for _, name := range []string{"save", "constructor", "LOOK"} {
		wantText(t, g.Want(cs.Invalid, "", name, `{}`).Message, "unknown tool", "available tools: look.")
	}
	equal(t, must(g.Call(t.Context(), limited, call("look", `{}`))).Rule, cs.RuleUnknownTool)
	tool.want(t, 0)
}

func TestALookUpThatGotNoAnswerIsNotTakenForAMissingObject(t *testing.T) {
	down := giving(cs.Output{}, cs.ErrNotStarted)
	def := remove
	def.OwnsWith = &cs.OwnerLookup{Tool: "look", When: "true"}
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), down.tool(look))
	wantText(t, g.Want(cs.Denied, "", "remove", `{}`).Message, "could not be checked")
}

func TestAToolsExpressionsSeeTheRunAsItIs(t *testing.T) {
	var tool spy
	def := look
	def.Bind = map[string]string{"careful": "run.tainted"}
	g := newWorld(t).gate(cs.Policy{}, tool.tool(def), page)
	g.Want(cs.OK, "", "page", `{}`)
	g.Want(cs.OK, "", "look", `{}`)
	equal(t, string(tool.requests[0].Arguments), `{"careful":true}`)
}

func TestALookUpIsOnlyEverARead(t *testing.T) {
	var other spy
	for name, tool := range map[string]cs.Tool{
		"missing": other.tool(look), "a write": other.tool(cs.Tool{Name: "find", Risk: cs.Reversible}),
		"a shell": other.tool(cs.Tool{Name: "find", Shell: "command"}), "hosted": {Name: "find", Risk: cs.Read},
	} {
		def := remove
		def.OwnsWith = &cs.OwnerLookup{Tool: "find", Arguments: map[string]string{"command": `"ls"`}, When: "true"}
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), tool)
		if res := g.Want(cs.Denied, "", "remove", `{}`); !strings.Contains(res.Message, "not available as a read tool") {
			t.Errorf("%s: %s", name, res.Message)
		}
	}
	other.want(t, 0)
}

func TestAFailedCheckOfOwnershipIsANo(t *testing.T) {
	byFunc, byLookup := remove, remove
	byFunc.Owns = func(context.Context, cs.Request) (bool, error) { return true, errors.New("no such row") }
	byLookup.OwnsWith = &cs.OwnerLookup{Tool: "look", When: "true"}
	failing := giving(cs.Output{Failed: true}, nil)
	for _, def := range []cs.Tool{byFunc, byLookup} {
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), failing.tool(look))
		equal(t, g.Want(cs.Denied, "", "remove", `{}`).Rule, "ownership")
	}
}

func TestAHiddenToolIsNotListedAndAForeignOneNotDescribed(t *testing.T) {
	hidden, foreign := look, save
	hidden.Hidden, foreign.Callers = true, []string{"someone"}
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(hidden), new(spy).tool(foreign))
	equal(t, len(g.Tools(g.Agent)), 0)
	for name, want := range map[string]bool{"look": true, "save": false, "none": false} {
		def, _, ok := g.Tool(g.Agent, name)
		equal(t, ok && def.Run == nil, want)
	}
}

func TestALookUpReadsStructuredContentAndIsNotItselfLookedUp(t *testing.T) {
	def, find := remove, look
	def.OwnsWith = &cs.OwnerLookup{Tool: "look", Arguments: map[string]string{"id": "args.id"}, When: "result.owner == caller.person"}
	find.GivenIDs = []string{"id"}
	for owner, want := range map[string]cs.Status{"agent": cs.Pending, "someone": cs.Denied} {
		found := giving(cs.Output{Text: `{"owner":"agent"}`, Data: map[string]string{"owner": owner}}, nil)
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), found.tool(find))
		g.Want(want, "", "remove", `{"id":1}`)
		wantText(t, g.Want(cs.Denied, "", "remove", `{}`).Message, "could not be evaluated")
	}
}

func TestAnApprovedCallsExpressionsSeeItsRunAsItWasAndIs(t *testing.T) {
	var tool spy
	ctx, def := t.Context(), remove
	def.TrustedWhen, def.Trusted = "!run.tainted && !run.private", false
	w := newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(def))
	for i, in := range []cs.Input{{Untrusted: "a CV"}, {Private: true}} {
		check(t, errors.Join(g.ResetRun(ctx, g.Agent, ""), g.Tell(ctx, g.Agent, "", in)))
		id := g.Want(cs.Pending, "", "remove", fmt.Sprintf(`{"n":%d}`, i)).ID
		equal(t, w.stored(id).Untrusted, true)
		check(t, g.ResetRun(ctx, g.Agent, ""))
		equal(t, w.stored(g.Approve(id).ID).Untrusted, true)
	}
}
