package ledger

import "github.com/countersign-dev/countersign/internal/audit"

// A Tap is a Tx that shows each entry to Heard as it is appended.
type Tap struct {
	Tx
	Heard func(*audit.Entry)
}

// Append implements [Tx].
func (t Tap) Append(entry *audit.Entry) {
	t.Tx.Append(entry)
	t.Heard(entry)
}
