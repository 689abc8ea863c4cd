package notify

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
)

func TestAnOpenTopicIsNotSentTheArgumentsUnlessTheOperatorSaysSo(t *testing.T) {
	t.Parallel()
	for settings, sent := range map[string]bool{"": false, ", token: tk_fake": true, ", brief: false": true} {
		r := newReceiver(t)
		n := newNode(t, "phone: {ntfy: "+r.URL+"/topic"+settings+"}, ")
		n.Want(countersign.Pending, "", "erase", `{"text":"the plans"}`)
		n.drained()
		if got := r.all(); len(got) != 1 || strings.Contains(got[0].body, "plans") != sent {
			t.Errorf("%q: got %v", settings, got)
		}
	}
}
