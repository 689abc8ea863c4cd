package countersign

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// A Stop is a stop switch: for a Run, else for a Tenant, else for everything.
// While it is on, calls that it covers are denied, approved ones too. Calls that
// have started carry on.
type Stop struct {
	Run    string `json:"run,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	Reason string `json:"reason,omitempty"`
	// By and At are set by the gate.
	By string    `json:"by,omitempty"`
	At time.Time `json:"at,omitzero"`
}

// stopsKind is the one document that holds the switches of tenants, by name,
// and of everything, under "".
const stopsKind = "stops"

type stops map[string]ledger.Stop

func loadStops(doc *ledger.Doc, err error) (stops, error) {
	on, err := ledger.Decode[stops](doc, err)
	if on == nil {
		return nil, err
	}
	return *on, nil
}

// stopped says which switch covers a run, or nothing.
func stopped(tx ledger.Tx, tenant string, root *ledger.RunState) (string, error) {
	on, err := loadStops(tx.Doc(stopsKind, stopsKind))
	words := func(what string, s ledger.Stop) (string, error) {
		return s.By + " has stopped " + what + " until a person lifts the stop." + quoted(s.Reason), nil
	}
	if s, ok := on[""]; ok {
		return words("all calls", s)
	}
	if s, ok := on[tenant]; ok {
		return words("this tenant's calls", s)
	}
	if root.Stop != nil {
		return words("this run", *root.Stop)
	}
	return "", err
}

// SetStop turns a stop switch on or off. An admin holds them all. An approver
// holds those of its tenant's runs, and a harness can turn those on.
func (g *Gate) SetStop(ctx context.Context, caller Caller, stop Stop, on bool) error {
	roles := []Role{Admin}
	if stop.Run != "" {
		roles = append(roles, Approver)
	}
	if stop.Run != "" && on {
		roles = append(roles, Harness)
	}
	event := "stop-lifted"
	if on {
		event = "stop"
	}
	if err := need(caller, roles...); err != nil {
		return err
	}
	reason, err := g.reason(stop.Reason)
	if err != nil {
		return err
	}
	if len(stop.Tenant) > maxNameBytes {
		return fmt.Errorf("%w: a tenant's name has at most %d bytes", ErrInvalid, maxNameBytes)
	}
	state := ledger.Stop{By: caller.Name, At: g.store.Now(), Reason: reason}
	if stop.Run != "" {
		return g.changeRun(ctx, caller, stop.Run, func(tx ledger.Tx, _, root *ledger.RunState) error {
			root.Stop = nil
			if on {
				root.Stop = &state
			}
			tx.PutRun(root)
			entry := g.runEvent(event, caller, root)
			entry.Reason = reason
			audited(tx, entry)
			return nil
		})
	}
	return g.store.Update(ctx, []string{stopsKind}, func(tx ledger.Tx) error {
		old, err := loadStops(tx.Doc(stopsKind, stopsKind))
		if err != nil {
			return err
		}
		all := stops{stop.Tenant: state}
		maps.Copy(all, old)
		if !on {
			delete(all, stop.Tenant)
		}
		entry := g.event(event, caller)
		entry.Tenant, entry.Reason = stop.Tenant, reason
		audited(tx, entry)
		if len(all) == 0 {
			tx.DeleteDoc(stopsKind, stopsKind)
			return nil
		}
		return ledger.Put(tx, ledger.Doc{Kind: stopsKind, ID: stopsKind, Hot: true}, all)
	})
}

// Stops lists the switches that are on for everything and for the tenants that
// the viewer oversees. A run's switch is in its Run.
func (g *Gate) Stops(ctx context.Context, viewer Caller) ([]Stop, error) {
	if err := need(viewer, Approver, Admin); err != nil {
		return nil, err
	}
	on, err := loadStops(g.store.Doc(ctx, stopsKind, stopsKind))
	list := []Stop{}
	for _, tenant := range slices.Sorted(maps.Keys(on)) {
		if s := on[tenant]; tenant == "" || tenant == viewer.Tenant || viewer.Has(Admin) {
			list = append(list, Stop{Tenant: tenant, Reason: s.Reason, By: s.By, At: s.At})
		}
	}
	return list, err
}
