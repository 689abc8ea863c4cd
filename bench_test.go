package countersign_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

// BenchmarkCall times the pipeline with every guard on and a tool that costs
// nothing.
func BenchmarkCall(b *testing.B) {
	policy := cs.Policy{
		Budgets: cs.Budgets{Calls: cs.Unlimited, Repeats: cs.Unlimited, CallsPerSecond: cs.Unlimited},
		Secrets: map[string]string{"db": knownSecret},
	}
	for i := range 40 {
		policy.Rules = append(policy.Rules, cs.Rule{Tool: "echo", Verdict: cs.Deny, When: fmt.Sprintf(`args.text.startsWith("x%d") && caller.name != "root"`, i)})
	}
	for _, risk := range []cs.Risk{cs.Read, cs.Reversible} {
		for _, size := range []int{200, 64 << 10} {
			for _, clients := range []int{1, 32} {
				b.Run(fmt.Sprintf("%s/%dB/%d", risk, size, clients), func(b *testing.B) {
					g := gatetest.New(b, policy, cs.Tool{
						Name: "echo", Risk: risk, InputSchema: []byte(`{"type":"object","properties":{"text":{"type":"string"}}}`),
						Run: func(_ context.Context, req cs.Request) (cs.Output, error) {
							runtime.Gosched()
							return cs.Output{Result: fmt.Appendf(nil, `{"content":[{"type":"text",%s]}`, req.Arguments[1:])}, nil
						},
					})
					words := strings.Fields("the quick agent reads one file and then calls a second tool before it writes its short report")
					var text []byte
					for len(text) < size {
						text = append(append(text, words[rand.IntN(len(words))]...), ' ')
					}
					var next atomic.Int64
					b.ReportAllocs()
					b.ResetTimer()
					together(clients, func(int) {
						for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
							c := cs.Call{Tool: "echo", Arguments: fmt.Appendf(nil, `{"text":"%d %s"}`, n, text), Deliver: func(cs.Result) error { return nil }}
							if res, err := g.Call(b.Context(), g.Agent, c); res.Status != cs.OK {
								b.Error(res.Message, err)
							}
						}
					})
				})
			}
		}
	}
}
