package policytool

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
)

// A testCase is a call and the verdict that it must get.
type testCase struct {
	Name     string `yaml:"name" value:"literal"`
	Question `yaml:",inline"`
	Verdict  string `yaml:"verdict" required:"true" enum:"deny,block,ask,allow,invalid" doc:"One of deny, block, ask, allow and invalid."`
	Rule     string `yaml:"rule"`
}

// An Outcome is the result of one case.
type Outcome struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	// Verdict and Rule are what the call got.
	Verdict string `json:"verdict"`
	Rule    string `json:"rule"`
	// Failure names the case's file and line, and says what was wanted.
	Failure string `json:"failure,omitempty"`
}

// Test runs the cases in a YAML file. An error is a fault in the file.
func (j *Judge) Test(file string) ([]Outcome, error) {
	var table struct {
		Cases []testCase `yaml:"cases"`
	}
	errorf, err := config.Decode(file, &table)
	if err != nil {
		return nil, err
	}
	if len(table.Cases) == 0 {
		return nil, errorf("", "it holds no cases; list them like: - {tool: delete_note, args: {id: '1'}, verdict: ask}")
	}
	var outcomes []Outcome
	var faults []error
	for i, c := range table.Cases {
		at := fmt.Sprintf("cases[%d]", i)
		got, err := j.Ask(c.Question)
		if err != nil {
			faults = append(faults, errorf(at, "%v", err))
			continue
		}
		o := Outcome{Name: cmp.Or(c.Name, c.Shell, c.Tool), Verdict: VerdictOf(got.Record), Rule: got.Rule}
		if o.Passed = o.Verdict == c.Verdict && (c.Rule == "" || c.Rule == o.Rule); !o.Passed {
			o.Failure = errorf(at, "want %s, got %s%s", ruling(c.Verdict, c.Rule), ruling(o.Verdict, o.Rule), prefixed(": ", got.Reason)).Error()
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, errors.Join(faults...)
}

// VerdictOf returns a call's verdict, or "invalid". A malformed call is kept
// apart from a denied one, so that a slip in a case cannot pass for a deny rule.
func VerdictOf(rec countersign.Record) string {
	if rec.Status == countersign.Invalid && rec.Rule != countersign.RuleUnknownTool {
		return string(countersign.Invalid)
	}
	return string(rec.Verdict)
}

func ruling(verdict, rule string) string { return verdict + prefixed(" by ", rule) }

func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}
