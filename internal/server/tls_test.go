package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/e2e"
)

// renewCertificate writes a new certificate for 127.0.0.1, and returns a client that trusts only that.
func renewCertificate(t *testing.T, in *e2e.Install) *http.Client {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	text, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	in.Write("tls/cert", string(text))
	in.Write("tls/secret", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true, ForceAttemptHTTP2: true}}
}

func TestBothListenersSpeakTLSAndLocalCommandsStillWork(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, e2e.Callers+`listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0", tls: {cert: ~/tls/cert, key: ~/tls/secret}}`)
	if out := in.Run("", "serve"); out.Code != 2 || !strings.Contains(out.Stderr, "listen.tls") {
		t.Errorf("without the files: %+v", out)
	}
	client := renewCertificate(t, in)
	in.Start()
	var urls []string
	e2e.Eventually(t, "serve has printed its URLs", func() bool {
		urls = regexp.MustCompile(`https://127\.0\.0\.1:\d+`).FindAllString(in.Log(), 2)
		return len(urls) == 2
	})
	post := func(url, token, body string) http.Header {
		t.Helper()
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		resp, err := client.Do(req)
		if err != nil || resp.StatusCode != http.StatusOK {
			t.Fatal(url, resp, err)
		}
		defer resp.Body.Close()
		return resp.Header
	}
	const save = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"save_note","arguments":{"title":"a","text":"b"}}}`
	post(urls[0]+"/mcp", e2e.Token("bot"), save)
	client = renewCertificate(t, in)
	if cookie := post(urls[1]+"/v1/session", "", fmt.Sprintf(`{"token":%q}`, e2e.Token("dana"))).Get("Set-Cookie"); !strings.Contains(cookie, "Secure") {
		t.Errorf("the cookie is %s", cookie)
	}
	in.Write("tls/secret", "half written")
	post(urls[0]+"/mcp", e2e.Token("bot"), save)
	for _, url := range urls {
		if reply := e2e.Send(t, http.MethodGet, strings.Replace(url, "https", "http", 1)+"/healthz", "", ""); reply.Status == http.StatusOK {
			t.Errorf("%s answers without TLS", url)
		}
	}

	read := fmt.Sprintf(`{"session_id":"s","cwd":%q,"hook_event_name":"PreToolUse","tool_name":"Read","tool_input":{"file_path":%q}}`, in.Home, in.Home+"/tls/secret")
	for text, out := range map[string]e2e.Output{
		urls[1] + "/#code=":         in.Run(e2e.Token("dana"), "console"),
		`"countersign/status":"ok"`: in.Pipe(save, e2e.Token("bot"), "stdio"),
		"protected":                 in.Pipe(read, "", "hook", "claude-code"),
	} {
		if !strings.Contains(out.Stdout, text) {
			t.Errorf("want %s: %+v", text, out)
		}
	}
}
