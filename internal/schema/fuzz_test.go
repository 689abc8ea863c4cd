package schema_test

import (
	"testing"

	"github.com/countersign-dev/countersign/internal/schema"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

func FuzzAModelIsShownTheSchemaThatIsEnforced(f *testing.F) {
	f.Add(`{"properties":{"to":{"type":"array","items":{"properties":{"a":{"enum":[1,"x"]}}}}},"required":["to"]}`, `{"to":[{"a":1,"b":2}]}`)
	f.Add(`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"properties":{"n":{"$ref":"#"}}},{"maxProperties":0}]}}}`, `{"n":{"N":1}}`)
	f.Add(`{"properties":{"s":{"pattern":"^a+$","default":"a"},"n":{"multipleOf":0.1}}}`, `{"s":"aa","n":0.3}`)
	f.Fuzz(func(t *testing.T, document, arguments string) {
		args, err := strictjson.Object([]byte(arguments))
		if err != nil {
			return
		}
		closed, err := schema.Compile([]byte(document), schema.Options{Closed: true})
		if err != nil {
			return
		}
		shown, err := schema.Compile(closed.Document(), schema.Options{})
		if err != nil {
			t.Fatalf("%s does not compile: %v", closed.Document(), err)
		}
		enforced := closed.Validate(args)
		if (enforced == nil) != (shown.Validate(args) == nil) {
			t.Errorf("%s and %s disagree on %s", document, closed.Document(), arguments)
		}
		if enforced != nil && len(enforced.Error()) > 32<<10 {
			t.Errorf("the refusal has %d bytes", len(enforced.Error()))
		}
	})
}
