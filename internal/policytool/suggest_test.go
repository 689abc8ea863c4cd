package policytool_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/policytool"
	"github.com/countersign-dev/countersign/internal/store"
)

func tools() []countersign.Tool {
	list := []countersign.Tool{
		{Name: "fetch", Risk: countersign.Read},
		{Name: "send", Trusted: true, Destinations: []string{"to", "bcc"}},
		{Name: "post", Trusted: true},
		{Name: "delete", Trusted: true, Risk: countersign.Irreversible},
		{Name: "sh", Trusted: true, Shell: "script"},
	}
	for i := range list {
		list[i].InputSchema = []byte(`{"additionalProperties":true}`)
		list[i].Run = func(context.Context, countersign.Request) (countersign.Output, error) {
			return countersign.Output{Text: "done"}, nil
		}
	}
	return list
}

func export(t *testing.T, g *gatetest.Gate) string {
	t.Helper()
	var log []byte
	s, _ := g.Store.(*store.Store)
	if _, err := s.Scan(t.Context(), store.LogQuery{}, func(link audit.Link) error {
		log = append(link.AppendJSON(log), '\n')
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return string(log)
}

func suggest(t *testing.T, g *gatetest.Gate, rules ...countersign.Rule) []policytool.Suggestion {
	t.Helper()
	var history policytool.History
	if err := policytool.ReadLog(strings.NewReader(export(t, g)), history.Add); err != nil {
		t.Fatal(err)
	}
	suggestions, err := history.Suggest(rules)
	if err != nil {
		t.Fatal(err)
	}
	return suggestions
}

// adopt makes the proposals the gate's policy, by way of a config file's text.
func adopt(t *testing.T, g *gatetest.Gate, suggestions []policytool.Suggestion) {
	t.Helper()
	cfg, err := config.Parse("countersign.yaml", []byte("state: .\n"+policytool.Config(suggestions)))
	if err != nil {
		t.Fatal(err)
	}
	p := countersign.Policy{TrustedDestinations: cfg.Trusted}
	for _, r := range cfg.Rules {
		p.Rules = append(p.Rules, countersign.Rule{
			Name: r.Name, Tool: r.Tool, When: r.When, Shell: r.Shell, Verdict: countersign.Verdict(r.Verdict), DespiteTaint: r.DespiteTaint,
		})
	}
	if err := g.SetPolicy(p); err != nil {
		t.Fatal(err)
	}
}

func TestSuggestedRulesCoverWhatWasApprovedAndNoMore(t *testing.T) {
	g := gatetest.New(t, countersign.Policy{}, tools()...)
	run := g.Open("")
	for i := range 3 {
		g.Approve(g.Do(run, "send", fmt.Sprintf(`{"to":["o'neil\"\n${HOME}@example.com","ann@example.com"],"body":"%d"}`, i)).ID)
		g.Approve(g.Do(run, "sh", fmt.Sprintf(`{"script":"echo %d && git push origin main"}`, i)).ID)
	}
	suggestions := suggest(t, g)
	if s := suggestions[0]; len(suggestions) != 2 || s.Tool != "send" || s.Rule != "risk:external" || s.Approved != 3 || s.Effect.Allowed != 3 {
		t.Fatalf("got %+v", suggestions)
	}
	adopt(t, g, suggestions)
	run = g.Open("")
	g.Want(countersign.OK, run, "send", `{"to":["ann@example.com"],"body":"new"}`)
	g.Want(countersign.OK, run, "sh", `{"script":"git push origin main"}`)
	g.Want(countersign.Pending, run, "sh", `{"script":"git push --force origin main"}`)
	for _, arguments := range []string{`{"to":["eve@example.com"]}`, `{"to":["ann@example.com"],"bcc":"eve@example.com"}`, `{"to":"eve"}`, `{}`} {
		g.Want(countersign.Pending, run, "send", arguments)
	}
	g.Do(run, "fetch", `{}`)
	g.Want(countersign.Blocked, run, "send", `{"to":["ann@example.com"],"body":"steered"}`)
}

func TestNothingIsSuggestedThatCoversADeclinedCall(t *testing.T) {
	g := gatetest.New(t, countersign.Policy{}, tools()...)
	for id := range 3 {
		g.Approve(g.Do("", "delete", fmt.Sprintf(`{"id":%d}`, id)).ID)
	}
	if s := suggest(t, g)[0]; s.Proposal == "" {
		t.Fatalf("got %+v", s)
	}
	g.Decline(g.Do("", "delete", `{"id":9}`).ID, "not that one")
	if s := suggest(t, g)[0]; s.Proposal != "" || s.Declined != 1 || s.Stopped != 4 {
		t.Fatalf("got %+v", s)
	}
}

func TestObservedBlocksSuggestDestinationsButNeverAWholeSite(t *testing.T) {
	g := gatetest.New(t, countersign.Policy{Observe: true}, tools()...)
	g.Do("", "fetch", `{}`)
	for i := range 2 {
		for _, to := range []string{"ann@example.com", "example.org", "*@example.net"} {
			g.Want(countersign.OK, "", "send", fmt.Sprintf(`{"to":%q,"n":%d}`, to, i))
		}
		g.Want(countersign.OK, "", "post", fmt.Sprintf(`{"n":%d}`, i))
	}
	suggestions := suggest(t, g)
	if s := suggestions[0]; s.Observed != 6 || s.Effect.Asked != 2 {
		t.Fatalf("got %+v", s)
	}
	adopt(t, g, suggestions)
	g.Want(countersign.Pending, "", "send", `{"to":"ann@example.com"}`)
	g.Want(countersign.Pending, "", "post", `{}`)
	g.Want(countersign.Blocked, "", "send", `{"to":"eve@example.org"}`)
	g.Want(countersign.Blocked, "", "send", `{"to":"eve@example.net"}`)
}

func TestAnAskRuleIsNamedAndNotOverruled(t *testing.T) {
	rule := countersign.Rule{Name: "careful", Tool: "fetch", Verdict: countersign.Ask}
	g := gatetest.New(t, countersign.Policy{Rules: []countersign.Rule{rule}}, tools()...)
	for n := range 2 {
		g.Approve(g.Do("", "fetch", fmt.Sprintf(`{"n":%d}`, n)).ID)
	}
	if s := suggest(t, g, rule)[0]; s.Proposal != "" || !strings.Contains(s.Advice, "narrow the condition of careful") {
		t.Fatalf("got %+v", s)
	}
}
