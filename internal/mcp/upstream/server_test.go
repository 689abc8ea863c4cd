package upstream

import "testing"

func TestAnyChangeToHowAServerIsReachedMakesItAnother(t *testing.T) {
	pairs := map[string]string{"a": "b"}
	for _, changed := range []Spec{{Name: "a"}, {Protocol: "a"}, {URL: "a"}, {Headers: pairs}, {Command: []string{"a"}}, {Dir: "a"}, {Env: pairs}} {
		if changed.Same(Spec{}) {
			t.Errorf("%+v would keep the old connection", changed)
		}
	}
}
