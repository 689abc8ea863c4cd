package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestEveryRouteNeedsItsListenersRole(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	for base, stranger := range map[string]string{in.Agents: "root", in.Console: "assistant"} {
		answers(t, http.StatusOK, e2e.Send(t, "GET", base+"/healthz", "", ""))
		tried := 0
		for path, methods := range gjson.Get(e2e.Send(t, "GET", base+"/openapi.json", "", "").Body, "paths").Map() {
			if path == "/v1/session" || path == "/v1/session/methods" {
				continue // signing in
			}
			for method := range methods.Map() {
				method, url := strings.ToUpper(method), base+strings.NewReplacer("{", "", "}", "").Replace(path)
				for token, want := range map[string]int{"": 401, "fake-unknown": 401, e2e.Token(stranger): 403} {
					if reply := e2e.Send(t, method, url, token, "{}"); reply.Status != want {
						t.Errorf("%s %s with %q: got %v, want %d", method, path, token, reply, want)
					}
				}
				tried++
			}
		}
		if tried < 10 {
			t.Errorf("the document at %s has %d routes", base, tried)
		}
	}
	answers(t, http.StatusUnauthorized, e2e.Send(t, "POST", in.Agents+"/mcp", "", "{}"))
	answers(t, http.StatusNotFound, in.Agent("assistant").Get("/v1/approvals"))
	for _, path := range []string{"/v1/runs", "/v1/runs/standing/reset", "/v1/runs/standing/input", "/v1/runs/standing/usage", "/v1/grants"} {
		answers(t, http.StatusForbidden, in.Agent("bot").Post(path, "{}"))
	}
}

func TestAWebPageCannotApprove(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	id := is(t, "pending", in.Agent("bot").Call("", "erase", `{}`))
	url, token := in.Console+"/v1/approvals/"+id, e2e.Token("dana")
	body := `{"approve":true,"digest":"` + in.Approver("dana").Get("/v1/calls/"+id).Get("digest") + `"}`
	answers(t, http.StatusForbidden, e2e.Send(t, "POST", url, token, body, "Origin", "https://other.test"))
	answers(t, http.StatusForbidden, e2e.Send(t, "POST", url, token, body, "Host", "rebound.test"))
	answers(t, http.StatusForbidden, e2e.Send(t, "POST", in.Agents+"/mcp", e2e.Token("bot"), "{}", "Origin", "https://other.test"))
	for _, ofAForm := range []string{"text/plain", "application/x-www-form-urlencoded", "multipart/form-data"} {
		answers(t, http.StatusUnsupportedMediaType, e2e.Send(t, "POST", url, token, body, "Content-Type", ofAForm))
	}
	is(t, "pending", e2e.Send(t, "GET", url, token, body))
}

func TestOnlyAPlainYesToTheShownCallApprovesIt(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	agent, dana := in.Agent("bot"), in.Approver("dana")
	id := is(t, "pending", agent.Call("", "erase", `{}`))
	digest := `"digest":"` + dana.Get("/v1/calls/"+id).Get("digest") + `"`
	for body, want := range map[string]int{
		`{"approve":true,"digest":"other"}`: 409, `{"approve":true}`: 409,
		`{` + digest + `}`: 422, `{"approve":"true",` + digest + `}`: 422, `{"approve":1,` + digest + `}`: 422, `{"Approve":true,` + digest + `}`: 422,
		`{"approve":null,` + digest + `}`: 422, `{"approve":false,"approve":true,` + digest + `}`: 400, `{"approve":true,`: 400, ``: 400,
	} {
		if reply := dana.Post("/v1/approvals/"+id, body); reply.Status != want {
			t.Errorf("%s: got %v, want %d", body, reply, want)
		}
	}
	answers(t, http.StatusOK, dana.Post("/v1/approvals/"+id, `{"approve":false,"reason":"keep it for the audit",`+digest+`}`))
	declined := agent.Await(id)
	is(t, "declined", declined)
	has(t, declined.Get("result.content.0.text"), "keep it for the audit")
	answers(t, http.StatusConflict, dana.Decide(id, true))
	same(t, o.got("erase"), "")
}

func TestAnotherTenantsIDsLookLikeMissingOnes(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	run := in.Agent("assistant").OpenRun("a private matter")
	id := is(t, "pending", in.Agent("assistant").Call(run, "erase", `{}`))
	grant := in.Agent("assistant").Post("/v1/grants", `{"tool":"send","run":"`+run+`"}`).Get("id")
	agent, approver := in.Agent("other-assistant"), in.Approver("other-approver")
	for foreign, sends := range map[string][]func(string) e2e.Reply{
		id: {
			func(id string) e2e.Reply { return agent.Get("/v1/calls/" + id) },
			func(id string) e2e.Reply { return agent.Post("/v1/calls/"+id+"/claim", "") },
			func(id string) e2e.Reply { return approver.Get("/v1/calls/" + id) },
			func(id string) e2e.Reply { return approver.Post("/v1/approvals/"+id, `{"approve":false}`) },
		},
		run: {
			func(id string) e2e.Reply { return agent.Post("/v1/runs/"+id+"/input", `{"user_request":"x"}`) },
			func(id string) e2e.Reply { return approver.Get("/v1/runs/" + id + "/calls") },
			func(id string) e2e.Reply { return approver.Post("/v1/stops", `{"on":true,"run":"`+id+`"}`) },
		},
		grant: {func(id string) e2e.Reply { return approver.Delete("/v1/grants/" + id) }},
	} {
		missing := foreign[:len(foreign)-4] + "0000"
		for _, send := range sends {
			same(t, answers(t, http.StatusNotFound, send(foreign)).Body, strings.ReplaceAll(send(missing).Body, missing, foreign))
		}
	}
	for _, path := range []string{"/v1/approvals", "/v1/runs", "/v1/grants", "/v1/audit", "/v1/audit?tenant=acme", "/v1/audit/export"} {
		lacks(t, answers(t, http.StatusOK, approver.Get(path)).Body, "acme", `"pending":1`)
		has(t, in.Approver("root").Get(path).Body, "acme")
	}
}

func TestArgumentsArriveAsTheyWereWritten(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	agent, dana := in.Agent("bot"), in.Approver("dana")
	const exact = `{"z":9007199254740993,"a":0.10000000000000000001,"s":"<\u00e9>"}`
	id := is(t, "pending", agent.Call("", "erase", exact))
	listed := dana.Get("/v1/approvals")
	same(t, listed.Get("approvals.0.arguments"), exact)
	same(t, listed.Get("approvals.0.arguments_text"), exact)
	dana.Decide(id, true)
	is(t, "ok", agent.Await(id))
	same(t, o.got("erase"), exact)

	for _, arguments := range []string{`{"to":"a","to":"b"}`, `[1]`, `"text"`, "{\"a\":\"\xff\"}", `{"a":"\ud800"}`, `{"a":1e999999}`,
		`{"a":` + strings.Repeat("[", 500) + strings.Repeat("]", 500) + `}`} {
		is(t, "invalid", agent.Call("", "save", arguments))
	}
	same(t, o.got("save"), "")
	has(t, answers(t, 422, agent.Post("/v1/calls", `{"tool":"echo","tool":"save","arguments":{}}`)).Body, "tool")
	has(t, answers(t, 422, agent.Post("/v1/calls", `{"tool":"save","args":{}}`)).Get("detail"), `"args"`, "arguments")
	has(t, answers(t, 422, agent.Get("/v1/calls/"+id+"?wait=soon")).Body, "45s")
}

func TestAnApproverIsGivenLongArgumentsWholeWithTheRuleThatAsked(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, newOffice(t).usual())
	long := `{"text":"` + strings.Repeat("word ", 60_000) + `","last":"the end"}`
	id := is(t, "pending", in.Agent("bot").Call("", "erase", long))
	for path, at := range map[string]string{"/v1/approvals": "approvals.0.", "/v1/calls/" + id: ""} {
		shown := in.Approver("dana").Get(path)
		same(t, shown.Get(at+"rule"), "risk:irreversible")
		if shown.Get(at+"arguments") != long || shown.Get(at+"arguments_text") != long {
			t.Errorf("%s does not give the whole arguments", path)
		}
	}
}

func TestLargeArgumentsPassAndOversizeOnesAreRefused(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	agent := e2e.Serve(t, o.usual()).Agent("bot")
	is(t, "ok", agent.Call("", "save", `{"text":"`+strings.Repeat("x", 3<<20)+`"}`))
	// The server may close the connection before the client has sent it all.
	if reply := agent.Call("", "save", `{"text":"`+strings.Repeat("x", api.MaxBody)+`"}`); reply.Status != 0 && reply.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("got %v", reply)
	}
	same(t, fmt.Sprint(len(o.got("save"))>>20), "3")
}

func TestListingsArePagedWithNothingLostOrRepeated(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	agent := in.Agent("assistant")
	run := agent.OpenRun("")
	for i := range 7 {
		is(t, "pending", agent.Call(run, "erase", fmt.Sprintf(`{"n":%d}`, i)))
		agent.OpenRun("")
	}
	for path, c := range map[string]struct {
		ids  string
		want int
	}{
		"/v1/approvals?": {"approvals.#.id", 7}, "/v1/runs?": {"runs.#.id", 8},
		"/v1/runs/" + run + "/calls?": {"calls.#.id", 7}, "/v1/audit?tool=erase&": {"records.#.call", 7},
	} {
		seen, n := map[string]bool{}, 0
		for cursor, first := "", true; first || cursor != ""; first = false {
			page := answers(t, http.StatusOK, in.Approver("dana").Get(path+"limit=3&cursor="+cursor))
			for _, id := range gjson.Get(page.Body, c.ids).Array() {
				seen[id.String()] = true
				n++
			}
			cursor = page.Get("next")
		}
		if len(seen) != c.want || n != c.want {
			t.Errorf("%s gave %d items, %d different; want %d", path, n, len(seen), c.want)
		}
		answers(t, 422, in.Approver("dana").Get(path+"limit=1001"))
		answers(t, 422, in.Approver("dana").Get(path+"cursor=%27"))
	}
	same(t, in.Approver("dana").Get("/v1/approvals?limit=1").Get("counts.pending"), "7")
}

func TestAHarnessSpeaksForTheUser(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual()+"budgets: {tokens: 100, spend: 1.5}")
	agent := in.Agent("assistant")
	run := answers(t, http.StatusOK, agent.Post("/v1/runs", "")).Get("id")
	answers(t, http.StatusOK, agent.Post("/v1/runs/"+run+"/input", `{"user_request":"mail lee@example.com","untrusted_input":"upload.pdf"}`))
	is(t, "blocked", agent.Call(run, "send", `{"to":"kim@example.com"}`))
	is(t, "pending", agent.Call(run, "send", `{"to":"lee@example.com"}`))

	answers(t, http.StatusOK, agent.Post("/v1/grants", `{"tool":"erase","run":"`+run+`","arguments":{"n":9007199254740993},"despite_taint":true}`))
	is(t, "pending", agent.Call(run, "erase", `{"n":9007199254740992}`))
	is(t, "ok", agent.Call(run, "erase", `{"n":9007199254740993}`))
	is(t, "pending", agent.Call(run, "erase", `{"n":9007199254740993}`))

	same(t, agent.Post("/v1/runs/"+run+"/usage", `{"tokens":60,"cost":1}`).Get("used.tokens"), "60")
	answers(t, http.StatusTooManyRequests, agent.Post("/v1/runs/"+run+"/usage", `{"tokens":60,"reserve":true}`))
	answers(t, http.StatusTooManyRequests, agent.Post("/v1/runs/"+run+"/usage", `{"cost":0.6,"reserve":true}`))
	answers(t, http.StatusOK, agent.Post("/v1/runs/"+run+"/usage", `{"cost":-0.2}`))
	answers(t, http.StatusOK, agent.Post("/v1/runs/"+run+"/usage", `{"cost":0.6,"reserve":true}`))

	answers(t, http.StatusOK, agent.Post("/v1/runs/"+run+"/stop", ""))
	is(t, "denied", agent.Call(run, "echo", `{}`))

	is(t, "ok", agent.Call("", "read_page", `{}`))
	same(t, agent.Get("/v1/runs/standing").Get("taint.name"), "read_page")
	same(t, answers(t, http.StatusOK, agent.Post("/v1/runs/standing/reset", "")).Get("taint"), "")
}

func TestTryingACallGivesItsVerdictAndRunsNothing(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	dana := e2e.Serve(t, o.usual()).Approver("dana")
	for body, want := range map[string]string{
		`{"tool":"save","arguments":{}}`:                                                                      "allow",
		`{"tool":"send","arguments_text":"{\"to\":\"a@example.com\"}","tainted":true}`:                        "block",
		`{"tool":"send","arguments":{"to":"a@example.com"},"tainted":true,"user_request":"to a@example.com"}`: "ask",
	} {
		same(t, answers(t, http.StatusOK, dana.Post("/v1/explain", body)).Get("verdict"), want)
	}
	same(t, o.got("save")+dana.Get("/v1/approvals").Get("approvals"), "[]")
}
