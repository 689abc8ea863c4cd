package taint

import "sync"

// longWrite is the size from which a write's arguments are costly to reduce.
const longWrite = 1 << 10

// A Write is what the model put into a call that stores it. A short one is
// reduced only once, so keep it for the next trace. It is safe for concurrent use.
type Write struct {
	// Arguments is raw JSON.
	Arguments []byte

	mu   sync.Mutex
	said *said
}

// Weight is about how many bytes the Write may come to hold.
func (w *Write) Weight() int {
	if len(w.Arguments) > longWrite {
		return len(w.Arguments)
	}
	return 512 + 12*len(w.Arguments)
}

func (w *Write) supplies(m makings) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.said == nil {
		w.said = newSaid(w.Arguments)
	}
	return w.said.supplies(m)
}

// writes is a run's writes, with the long ones that this trace has reduced.
type writes struct {
	all  []*Write
	long map[*Write]*Write
}

// planted reports whether a write, other than the first later ones, supplied v.
// Links and ids are traced often, so for them a long write is only decoded if it
// mentions them in plain text.
func (ws *writes) planted(v value, later int, template bool) bool {
	m, sign := makingsOf(v, template), signOf(v)
	for _, w := range ws.all[min(max(later, 0), len(ws.all)):] {
		if len(w.Arguments) > longWrite {
			if !template && !sign.in(w.Arguments) {
				continue
			}
			w = ws.own(w)
		}
		if w.supplies(m) {
			return true
		}
	}
	return false
}

// own returns a copy of w that lasts only as long as the trace.
func (ws *writes) own(w *Write) *Write {
	if ws.long == nil {
		ws.long = map[*Write]*Write{}
	}
	if ws.long[w] == nil {
		ws.long[w] = &Write{Arguments: w.Arguments}
	}
	return ws.long[w]
}
