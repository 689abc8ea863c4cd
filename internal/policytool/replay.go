package policytool

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/taint"
)

// A Report says what a config would have changed in a log.
type Report struct {
	// Replayed calls were decided again, and Changed ones got another verdict.
	Replayed int `json:"replayed"`
	Changed  int `json:"changed"`
	// Skipped counts the other calls, by the reason.
	Skipped map[string]int `json:"skipped"`
	Changes []Change       `json:"changes"`
}

// A Change is the calls of one tool that moved from one ruling to another.
type Change struct {
	Tool    string `json:"tool"`
	Was     string `json:"was"`
	WasRule string `json:"was_rule"`
	Now     string `json:"now"`
	NowRule string `json:"now_rule"`
	Count   int    `json:"count"`
	// Calls holds the ids of the first few.
	Calls []string `json:"calls"`
}

// A Replay decides the calls of a log again, one entry at a time. Each call is
// judged in the run as it went: a call that would now be stopped still counts
// towards later ones.
type Replay struct {
	judge   *Judge
	report  Report
	changes map[[5]string]*Change
	runs    map[string]*replayedRun
}

// A replayedRun is what the new config would have made of a run.
type replayedRun struct {
	request string
	used    policy.Usage
	since   time.Time
	// stained is set once a result came from a tool that is not trusted now, and
	// cleared while all the logged taint came from tools that are.
	stained, cleared bool
}

// Replay returns an empty Replay under the Judge's config.
func (j *Judge) Replay() *Replay {
	return &Replay{judge: j, report: Report{Skipped: map[string]int{}}, changes: map[[5]string]*Change{}, runs: map[string]*replayedRun{}}
}

func (r *Replay) run(id string) *replayedRun {
	if r.runs[id] == nil {
		r.runs[id] = &replayedRun{}
	}
	return r.runs[id]
}

// Add takes in the next entry of the log.
func (r *Replay) Add(e *audit.Entry) {
	const keptRequest = 16 << 10
	switch root := r.run(ledger.Root(e.Run)); {
	case e.Event == "run-reset":
		delete(r.runs, e.Run)
	case e.Event == "input":
		fields, _ := strictjson.Split(e.Arguments)
		if len(root.request) > keptRequest {
			root.request = ""
		}
		root.request += "\n" + fields.Text("request")
		root.stained = root.stained || e.Reason != ""
	case e.Kind != "":
	case e.Event == audit.EventCall:
		if reason := r.decide(e, root); reason != "" {
			r.report.Skipped[reason]++
		}
		fallthrough
	case e.Event == audit.EventResume || e.Event == audit.EventOutcome:
		r.follow(e, root)
	}
}

// decide judges a call again, or says why it cannot.
func (r *Replay) decide(e *audit.Entry, root *replayedRun) (skipped string) {
	switch {
	case e.Status == string(countersign.Invalid):
		return "invalid"
	case strings.HasPrefix(e.Rule, "budget:") && e.Rule != "budget:calls" && e.Rule != "budget:external_calls",
		slices.Contains([]string{policy.RuleStop, policy.RuleGrant, "ownership", "preview", "lookup", "secret", "tool-changed", "tool-disabled"}, e.Rule):
		return "decided by " + e.Rule
	case e.Arguments == nil:
		return "arguments too large to log"
	}
	used := r.usage(e).used
	s := countersign.Situation{
		Tainted: root.stained || e.Tainted && !root.cleared, Private: e.Private, Request: root.request,
		Calls: used.Calls, ExternalCalls: used.ExternalCalls, Origins: map[string]string{},
	}
	for _, d := range e.Destinations {
		if d.Origin != string(taint.Operator) { // The new config has its own list.
			s.Origins[d.Value] = d.Origin
		}
	}
	caller := countersign.Caller{Name: e.Caller, Tenant: e.Tenant, Roles: []countersign.Role{countersign.Agent}}
	if configured, err := r.judge.caller(e.Tenant + "/" + e.Caller); err == nil && configured.Name == e.Caller {
		caller = configured
	}
	caller.User = e.User
	now := r.judge.gate.Explain(caller, r.call(e), s)
	if VerdictOf(now) == string(countersign.Invalid) {
		return "arguments scrubbed or no longer valid"
	}
	r.report.Replayed++
	if now.Verdict != intended(e) {
		r.changed(e, now)
	}
	return ""
}

// call rebuilds a logged call. The log supplies what the config does not say of
// its tool: a risk that came from annotations, a project's folder or Go code.
func (r *Replay) call(e *audit.Entry) countersign.Call {
	cfg := r.judge.cfg
	call, _, err := r.judge.call(Question{Tool: e.Tool, Server: cmp.Or(e.Server, "?"), Arguments: e.Arguments, Risk: e.Risk})
	if host := hook.Host(e.Server); slices.Contains(hook.Hosts(), host) {
		fields, _ := strictjson.Split(e.Arguments)
		call = service.Call(cfg, host, e.Tool, e.Arguments, fields.Text("cwd"))
		if plain := service.Call(&config.Config{}, host, e.Tool, e.Arguments, ""); e.Script == "" && plain.Hosted.Risk == call.Hosted.Risk {
			call.Hosted.Risk = countersign.Risk(e.Risk)
		}
	} else if err != nil {
		tool := countersign.Tool{Risk: countersign.Risk(e.Risk), Shell: e.Script}
		for _, d := range e.Destinations {
			if d.Argument != e.Script && !slices.Contains(tool.Destinations, d.Argument) {
				tool.Destinations = append(tool.Destinations, d.Argument)
			}
		}
		call = countersign.Call{Tool: e.Tool, Server: e.Server, Arguments: e.Arguments, Hosted: &tool}
	}
	call.Run = e.Run
	return call
}

// usage returns a run's counters. Those of a standing run start again each hour.
func (r *Replay) usage(e *audit.Entry) *replayedRun {
	run := r.run(e.Run)
	if strings.HasPrefix(e.Run, "standing_") && e.Time.Sub(run.since) >= time.Hour {
		run.used, run.since = policy.Usage{}, e.Time
	}
	return run
}

// follow counts a call that ran, and labels its result as the new config would.
func (r *Replay) follow(e *audit.Entry, root *replayedRun) {
	status := countersign.Status(e.Status)
	ended := status == countersign.OK || status == countersign.Error || status == countersign.Unknown
	if e.Event != audit.EventOutcome && (ended || status == countersign.Running) {
		used := &r.usage(e).used
		if used.Calls++; e.Risk == string(countersign.External) {
			used.ExternalCalls++
		}
	}
	if !ended && !e.Taints {
		return
	}
	server, configured := r.judge.cfg.Servers[e.Server]
	key, _ := server.Entry(strings.TrimPrefix(e.Tool, server.Prefix))
	switch settings := server.Tools[key]; {
	case !configured || settings.TrustedWhen != "" || settings.Shell != "":
		// Whether it taints depends on more than the config, so the log stands.
		root.cleared = false
	case settings.Output != "trusted":
		root.stained = true
	case e.Taints:
		root.cleared = true
	}
}

func (r *Replay) changed(e *audit.Entry, now countersign.Record) {
	key := [5]string{e.Tool, string(intended(e)), e.Rule, string(now.Verdict), now.Rule}
	c := r.changes[key]
	if c == nil {
		c = &Change{Tool: key[0], Was: key[1], WasRule: key[2], Now: key[3], NowRule: key[4]}
		r.changes[key] = c
	}
	r.report.Changed++
	if c.Count++; len(c.Calls) < examples {
		c.Calls = append(c.Calls, e.Call)
	}
}

// Report returns the findings so far, the most frequent change first.
func (r *Replay) Report() Report {
	report := r.report
	report.Changes = []Change{}
	for _, c := range r.changes {
		report.Changes = append(report.Changes, *c)
	}
	slices.SortFunc(report.Changes, func(a, b Change) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Calls[0], b.Calls[0])) })
	return report
}
