package loop_test

import (
	"context"
	"testing"

	"github.com/countersign-dev/countersign"
)

// The endpoint refuses a history in which a call is not answered exactly once.
func TestCallsThatACancellationCutsOffEachGetOneResult(t *testing.T) {
	both(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		runs := 0
		if err := r.Register(countersign.Func(countersign.Tool{Name: "slow", Risk: countersign.Reversible, Trusted: true},
			func(context.Context, countersign.Caller, args) (string, error) {
				runs++
				cancel()
				return "finished", nil
			})); err != nil {
			t.Fatal(err)
		}
		r.Add(calls("slow", "save"))
		if err := r.agent.Send(ctx, &r.chat, "do both"); err == nil {
			t.Fatal("the cancellation was not reported")
		}
		r.reload()
		r.resume(say("done"))
		results := r.last().Results
		if len(results) != 2 || runs != 1 {
			t.Fatalf("after %d runs, the results are %+v", runs, results)
		}
		r.contains(results[0].Text, "finished")
		r.wantRan("save")
	})
}
