package tools

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/countersign-dev/countersign"
)

func serve(t *testing.T, handler http.HandlerFunc) (address string) {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func TestFetchChecksEveryAddressAndTaints(t *testing.T) {
	private := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("an address that is not listed was reached") })
	site := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/page":
			w.Header().Set("Content-Type", "text/html; charset=iso-8859-1")
			fmt.Fprint(w, "<script>code()</script><p>caf\xe9 &amp; tea</p>")
		case "/moved":
			http.Redirect(w, r, "/page", http.StatusFound)
		case "/away":
			http.Redirect(w, r, "http://"+private, http.StatusFound)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/big":
			fmt.Fprint(w, strings.Repeat("é ", maxBodyBytes/2))
		case "/image":
			fmt.Fprint(w, "GIF89a\x00")
		default:
			http.NotFound(w, r)
		}
	})
	r := newRig(t, fmt.Sprintf(`tools: {fetch_url: {hosts: ["*:*", %q]}}`, site))
	fetch := func(address, more string, status countersign.Status, want string) bool {
		t.Helper()
		run := r.Open("")
		r.expect(run, "fetch_url", fmt.Sprintf(`{"url":"http://%s"%s}`, address, more), status, want)
		return r.tainted(run)
	}
	if !fetch(site+"/moved", "", ok, "\ncafé & tea") || !fetch(site+"/away", "", failure, "address refused") || fetch(private, "", failure, "not listed") {
		t.Error("a server's words must taint, and our own refusal must not")
	}
	fetch(site+"/page", `,"response_format":"detailed"`, ok, "<script>")
	fetch(site+"/loop", "", failure, "more than 5 times")
	fetch(site+"/big", `,"limit":100`, ok, "offset 99 for more")
	fetch(site+"/big", `,"offset":99999999`, ok, "only its first 4 MiB")
	fetch(site+"/image", "", failure, "not text, but image/gif")
	fetch(site+"/none", "", failure, "404 Not Found")
	fetch("user:word@"+site, "", failure, "no user name")
}

func TestDeclaredRequestEscapesEachArgumentForItsPlace(t *testing.T) {
	var requests atomic.Int64
	site := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/items/missing":
			http.Error(w, "no such item", http.StatusNotFound)
		case "/items/broken":
			w.WriteHeader(http.StatusBadGateway)
		case "/items/moved":
			http.Redirect(w, r, "/items/elsewhere", http.StatusTemporaryRedirect)
		case "/items/dropped":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprintln(w, r.Method, r.RequestURI, r.Header.Get("X-Note"), r.Header.Get("Idempotency-Key") != "", string(body))
		}
	})
	r := newRig(t, `
tools:
  put:
    description: Stores an item.
    risk: reversible
    arguments: {id: {type: string}, note: {type: string, default: ""}, n: {type: integer, default: 1}}
    http:
      url: "http://`+site+`/items/{{id}}?q={{note}}"
      headers: {X-Note: "{{note}}"}
      body: {n: "{{n}}", text: ["said {{note}}", "{{n}}s", "{{n}}{{n}}"]}`)
	r.expect("", "put", `{"id":"a/b?c","note":"x&y=\"z\"","n":9007199254740993}`, ok,
		`POST /items/a%2Fb%3Fc?q=x%26y%3D%22z%22 x&y="z" true {"n":9007199254740993,"text":["said x&y=\"z\"","9007199254740993s","90071992547409939007199254740993"]}`)
	r.expect("", "put", `{"id":"..\\admin"}`, failure, "id is part of a path")
	r.expect("", "put", `{"id":"../admin"}`, failure, "id is part of a path")
	r.expect("", "put", `{"id":"a","note":"x\r\nHost: y"}`, failure, "one line")
	r.expect("", "put", `{"id":"missing"}`, failure, "no such item")
	r.expect("", "put", `{"id":"dropped"}`, countersign.Unknown, "")
	r.expect("", "put", `{"id":"broken"}`, countersign.Unknown, "")
	r.expect("", "put", `{"id":"moved"}`, countersign.Unknown, "")
	r.expect("", "put", `{"id":"."}`, failure, "id is part of a path")
	r.expect("", "put", `{"id":""}`, failure, "id is part of a path")
	if requests.Load() != 5 {
		t.Errorf("%d requests", requests.Load())
	}
}

func TestAWriteThatNeverConnectedIsAFailureAndNotUnknown(t *testing.T) {
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	r := newRig(t, fmt.Sprintf(`tools: {put: {description: d, risk: reversible, http: {method: PUT, url: %q}}}`, untrusted.URL))
	r.expect("", "put", `{}`, failure, "no trusted connection")
}

// A mailbox is an SMTP session that reports each message.
type mailbox struct {
	conn     *smtp.Conn
	signedIn bool
	to       []string
	received chan string
}

func (*mailbox) Reset()                   {}
func (*mailbox) Logout() error            { return nil }
func (*mailbox) AuthMechanisms() []string { return []string{sasl.Plain} }

func (m *mailbox) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		m.signedIn = user == "agent" && password == "not-a-real-password"
		return nil
	}), nil
}

func (m *mailbox) Mail(string, *smtp.MailOptions) error {
	if !m.signedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (m *mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	if m.to = append(m.to, to); strings.HasPrefix(to, "nobody") {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (m *mailbox) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	if m.received <- fmt.Sprint(m.to, string(data)); strings.HasPrefix(m.to[0], "drop") {
		return m.conn.Conn().Close()
	}
	return err
}

func TestEmailIsPreviewedAndSentOnce(t *testing.T) {
	received := make(chan string, 10)
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return &mailbox{conn: c, received: received}, nil }))
	server.AllowInsecureAuth = true
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go server.Serve(l) //nolint:errcheck // It ends with the test.
	defer server.Close()
	settings := fmt.Sprintf("tools: {send_email: {smtp: {host: 127.0.0.1, port: %d, from: agent@example.com, username: agent, password: not-a-real-password", l.Addr().(*net.TCPAddr).Port)
	r := newRig(t, settings+", tls: none}}}")

	const message = `{"to":["a@example.com"],"cc":["b@example.com"],"subject":"Hello","body":"One\n.\nTwo","idempotency_key":"k"}`
	id := r.Want(countersign.Pending, "", "send_email", message).ID
	if preview := r.Show(id).Preview; preview != "From: agent@example.com\nTo: a@example.com\nCc: b@example.com\nSubject: Hello\n\nOne\n.\nTwo" || len(received) > 0 {
		t.Fatalf("the preview: %q", preview)
	}
	r.Approve(id)
	r.expect("", "send_email", message, ok, "Sent")
	if got := <-received; !strings.HasPrefix(got, "[a@example.com b@example.com]") || !strings.Contains(got, "One\r\n.\r\nTwo") {
		t.Error(got)
	}

	to := func(list string) string { return `{"to":[` + list + `],"subject":"s","body":"b"}` }
	r.expect(r.Open(""), "send_email", to(`"a@example.com","nobody@example.com"`), failure, "Nothing was sent to anyone")
	r.expect(r.Open(""), "send_email", to(`"a@example.com, b@example.com"`), countersign.Invalid, "to")
	r.expect(r.Open(""), "send_email", `{"to":["a@example.com"],"subject":"s\r\nBcc: c@example.com","body":"b"}`, countersign.Invalid, "subject")
	r.expect(r.taintedRun(), "send_email", to(`"a@example.com"`), countersign.Blocked, "")
	newRig(t, settings+"}}}").expect("", "send_email", to(`"a@example.com"`), failure, "STARTTLS")
	if len(received) > 0 {
		t.Error(<-received)
	}
	r.expect(r.Open(""), "send_email", to(`"drop@example.com"`), countersign.Unknown, "did not confirm")
}

func FuzzTemplateKeepsItsText(f *testing.F) {
	f.Add("a{{b}}{{{ c }}}{{.D}}{{")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, args := parseTemplate(text), map[string]any{}
		for _, name := range parsed.names() {
			args[name] = "{{" + name + "}}"
		}
		got, err := parsed.fill(args, verbatim)
		if err != nil || strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(text, " ", "") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	})
}
