package store

import "database/sql"

// fingerprints spares nearly every write in an exclusive store its search for an
// earlier call. It has the fingerprint of each joinable call, and of some that no
// longer are. The zero value has yet to be loaded.
type fingerprints struct {
	set map[string]struct{}
	// most is the size at which it is loaded again.
	most int
}

func (f *fingerprints) add(fingerprint string) {
	if f.set != nil {
		f.set[fingerprint] = struct{}{}
	}
}

// mayJoin reports false only if no joinable call has this fingerprint.
func (b *batch) mayJoin(fingerprint string) bool {
	if b == &b.s.aside {
		return true // the set is the leader's
	}
	f := &b.s.joinable
	if len(f.set) >= f.most {
		set := map[string]struct{}{}
		err := querier(b.query).each(func(rows *sql.Rows) error {
			one, err := scanText(rows)
			set[one] = struct{}{}
			return err
		}, `SELECT joinable FROM calls WHERE joinable IS NOT NULL`)
		if err != nil {
			return true
		}
		f.set, f.most = set, 2*len(set)+maxCached
	}
	_, ok := f.set[fingerprint]
	return ok
}
