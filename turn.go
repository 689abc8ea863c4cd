package countersign

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
)

const (
	turnKind = "turn"
	// unclaimedTurn is how long a call that has yet to start keeps others waiting.
	unclaimedTurn = time.Minute
)

// A turn names the approved call that last began on one tool of one tenant.
type turn struct {
	Call  string    `json:"call"`
	Taken time.Time `json:"taken"`
}

// takeTurn is what Gate.turns is within a node, between nodes. It reports false
// while another call has the turn, and upkeep then tries again. A turn ends with
// its call, so a node that dies holds none.
func (g *Gate) takeTurn(ctx context.Context, rec *ledger.Call) (taken bool, err error) {
	id := hashOf(turnKind, rec.Caller.Tenant, rec.Tool)
	err = g.store.Update(ctx, []string{id}, func(tx ledger.Tx) error {
		taken = false
		now := g.store.Now()
		last, err := ledger.Decode[turn](tx.Doc(turnKind, id))
		if last != nil && last.Call != rec.ID {
			var other *ledger.Call
			if other, err = tx.Call(last.Call); other != nil && other.Status == Running && (!other.Ready || now.Sub(last.Taken) < unclaimedTurn) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		taken = true
		return ledger.Put(tx, ledger.Doc{Kind: turnKind, ID: id}, turn{rec.ID, now})
	})
	return taken && err == nil, err
}
