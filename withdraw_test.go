package countersign_test

import (
	"fmt"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
)

func TestAnApprovalCanBeWithdrawnWhileItsToolIsAbsent(t *testing.T) {
	var tool spy
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(remove))
	run := g.Open("tidy up")
	rec, kept := g.Show(g.Do(run, "remove", `{}`).ID), g.Show(g.Do(run, "remove", `{"n":1}`).ID)
	yes := cs.Approval{Approve: true, Digest: rec.Digest}
	wantErr(t, second(g.Withdraw(ctx, g.Approver, rec.ID, "")), cs.ErrConflict)
	w.crash()
	g = w.gate(cs.Policy{})
	must(g.Decide(ctx, g.Approver, rec.ID, yes))
	must(g.Decide(ctx, g.Approver, kept.ID, cs.Approval{Approve: true, Digest: kept.Digest}))
	wantErr(t, second(g.Withdraw(ctx, g.Agent, rec.ID, "")), cs.ErrForbidden)
	wantErr(t, second(g.Withdraw(ctx, caller("erin", "other", cs.Approver), rec.ID, "")), cs.ErrNotFound)
	for range 2 {
		equal(t, must(g.Withdraw(ctx, caller("erin", "test", cs.Approver), rec.ID, "wrong note")).Status, cs.Declined)
	}
	wantErr(t, second(g.Decide(ctx, g.Approver, rec.ID, yes)), cs.ErrConflict)
	log := w.log(rec.ID)
	equal(t, fmt.Sprint(len(log), " ", log[2].Event, " ", log[2].Status, " ", log[2].Approver), "3 decision declined erin")

	w.crash()
	g = w.gate(cs.Policy{}, tool.tool(remove))
	w.pass(time.Minute)
	equal(t, g.Show(kept.ID).Status, cs.OK)
	wantErr(t, second(g.Withdraw(ctx, g.Approver, kept.ID, "")), cs.ErrConflict)
	wantText(t, g.Want(cs.Declined, run, "remove", `{}`).Text(), "Nothing ran", "erin", "wrong note")
	tool.want(t, 1)
}

func TestOfAWithdrawalAndAClaimExactlyOneSucceeds(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, remove)
	for i := range 20 {
		id := g.Approve(g.Do("", "remove", fmt.Sprintf(`{"n":%d}`, i)).ID).ID
		var claimed, withdrawn bool
		together(2, func(side int) {
			if side == i%2 {
				claimed = must(g.Claim(t.Context(), g.Agent, id)).Claimed
			} else {
				withdrawn = second(g.Withdraw(t.Context(), g.Approver, id, "")) == nil
			}
		})
		equal(t, claimed, !withdrawn)
	}
}

func TestAWithdrawalEndsTheGrantOfItsApprovalAndNoOther(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{}, remove)
	run := g.Open("tidy up")
	rec := g.Show(g.Do(run, "remove", `{"n":1}`).ID)
	must(g.Decide(ctx, g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest, AllowFor: time.Hour}))
	other := must(g.Grant(ctx, g.Approver, cs.Grant{Tool: "send", Run: run, Call: rec.ID}))
	must(g.Withdraw(ctx, g.Approver, rec.ID, ""))
	g.Want(cs.Pending, run, "remove", `{"n":2}`)
	left := must(g.Grants(ctx, g.Approver))
	equal(t, len(left) == 1 && left[0].ID == other.ID, true)
}
