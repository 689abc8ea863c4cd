package gateway

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// maxSessions bounds the sessions of one caller whose log level, subscriptions
// or end a node remembers. The oldest idle ones are forgotten, and still work.
const maxSessions = 4096

// abilities are what a client can be asked for.
type abilities uint8

const (
	canSample abilities = 1 << iota
	canSampleTools
	canElicitForm
	canElicitURL
	canListRoots
)

func abilitiesOf(capabilities []byte) (a abilities) {
	declared := wire.Fields(capabilities)
	if sampling := declared.Get("sampling"); wire.Present(sampling) {
		if a |= canSample; wire.Present(wire.Fields(sampling).Get("tools")) {
			a |= canSampleTools
		}
	}
	if elicitation := declared.Get("elicitation"); wire.Present(elicitation) {
		modes := wire.Fields(elicitation)
		if wire.Present(modes.Get("url")) {
			a |= canElicitURL
		}
		if wire.Present(modes.Get("form")) || a&canElicitURL == 0 {
			a |= canElicitForm
		}
	}
	if wire.Present(declared.Get("roots")) {
		a |= canListRoots
	}
	return a
}

// capabilities is the inverse of abilitiesOf.
func (a abilities) capabilities() []byte {
	var all, modes strictjson.Members
	empty := []byte("{}")
	if a&canSampleTools != 0 {
		all = all.Set("sampling", []byte(`{"tools":{}}`))
	} else if a&canSample != 0 {
		all = all.Set("sampling", empty)
	}
	if a&canElicitForm != 0 {
		modes = modes.Set("form", empty)
	}
	if a&canElicitURL != 0 {
		modes = modes.Set("url", empty)
	}
	if modes != nil {
		all = all.Set("elicitation", modes.Append(nil))
	}
	if a&canListRoots != 0 {
		all = all.Set("roots", empty)
	}
	return all.Append(nil)
}

// needs returns what a client must be able to do to answer a request, or zero
// if no client may be asked that.
func needs(request strictjson.Members) abilities {
	params := wire.Fields(request.Get("params"))
	switch request.Text("method") {
	case "sampling/createMessage":
		if wire.Present(params.Get("tools")) {
			return canSample | canSampleTools
		}
		return canSample
	case "elicitation/create":
		if params.Text("mode") == "url" {
			return canElicitURL
		}
		return canElicitForm
	case "roots/list":
		return canListRoots
	}
	return 0
}

// A who identifies a caller.
type who struct{ tenant, name, user string }

func whoIs(c countersign.Caller) who { return who{c.Tenant, c.Name, c.User} }

// A session id is hex for: 16 random bytes, the client's abilities, and a check
// that ties these to the caller. It holds all that a call needs, so any node can
// take it, also after a restart. The check needs no key, since an id gives no
// authority: a caller that forges one has only made itself a session.
const sessionBody, sessionCheck = 17, 8

func newSessionID(caller who, a abilities) string {
	body := make([]byte, sessionBody)
	rand.Read(body) //nolint:gosec // It never fails.
	body[sessionBody-1] = byte(a)
	sum := sessionSum(caller, body)
	return hex.EncodeToString(append(body, sum[:]...))
}

func readSessionID(caller who, id string) (abilities, bool) {
	var raw [sessionBody + sessionCheck]byte
	if len(id) != 2*len(raw) || strings.ToLower(id) != id {
		return 0, false
	}
	_, err := hex.Decode(raw[:], []byte(id))
	return abilities(raw[sessionBody-1]), err == nil && sessionSum(caller, raw[:sessionBody]) == [sessionCheck]byte(raw[sessionBody:])
}

func sessionSum(caller who, body []byte) [sessionCheck]byte {
	b := append(make([]byte, 0, 128), body...)
	for _, part := range [...]string{caller.tenant, caller.name, caller.user} {
		b = append(append(b, part...), 0)
	}
	sum := sha256.Sum256(b)
	return [sessionCheck]byte(sum[:])
}

type sessionKey struct {
	who
	id string
}

// A session is what one node remembers of an old client beyond its id.
type session struct {
	ended    bool
	level    string
	listener *listener
}

type requestKey struct {
	sessionKey
	id string
}

// A flight is a request that its client may cancel.
type flight struct{ cancel context.CancelCauseFunc }

type sessions struct {
	mu      sync.Mutex
	known   map[sessionKey]*session
	order   map[who][]string // oldest first
	flights map[requestKey]*flight
}

// get returns a copy of a session's state.
func (s *sessions) get(key sessionKey) session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.known[key]; known != nil {
		return *known
	}
	return session{}
}

// change edits a session's state. To make room it may forget another session,
// whose listener it then returns.
func (s *sessions) change(key sessionKey, edit func(*session)) (forgotten *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known, s.order = map[sessionKey]*session{}, map[who][]string{}
	}
	if s.known[key] == nil {
		order := s.order[key.who]
		if len(order) >= maxSessions {
			i := max(0, slices.IndexFunc(order, func(id string) bool {
				l := s.known[sessionKey{key.who, id}].listener
				return l == nil || l.streams.Load() == 0
			}))
			oldest := sessionKey{key.who, order[i]}
			forgotten = s.known[oldest].listener
			delete(s.known, oldest)
			order = slices.Delete(order, i, i+1)
		}
		s.known[key], s.order[key.who] = new(session), append(order, key.id)
	}
	edit(s.known[key])
	return forgotten
}

func (s *sessions) takeOff(key requestKey, f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flights == nil {
		s.flights = map[requestKey]*flight{}
	}
	s.flights[key] = f
}

func (s *sessions) land(key requestKey, f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flights[key] == f {
		delete(s.flights, key)
	}
}

func (s *sessions) cancel(key requestKey) {
	s.mu.Lock()
	f := s.flights[key]
	s.mu.Unlock()
	if f != nil {
		f.cancel(countersign.ErrCanceled)
	}
}

func (g *Gateway) changeSession(key sessionKey, edit func(*session)) {
	g.forget(g.sessions.change(key, edit))
}
