package schema

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxObjects = 10_000    // in one document: compiling is quadratic in them
	maxApplied = 1_000_000 // entries in all the applied lists of one document
)

// A node is one subschema, with what the walker needs to know of it.
type node struct {
	*jsonschema.Schema
	// applied lists the subschemas that may be applied to a value that this one
	// is applied to, itself included, once for each way to reach them.
	applied  []*node
	declared names
	types    []string
}

type graph struct {
	nodes   map[*jsonschema.Schema]*node
	queue   []*node
	anchors map[string][]*jsonschema.Schema // the targets of dynamic references; "" for $recursiveAnchor
	objects int
	applied int
}

func compileGraph(doc map[string]any) (*node, map[*jsonschema.Schema]*node, error) {
	g := graph{nodes: map[*jsonschema.Schema]*node{}, anchors: map[string][]*jsonschema.Schema{}}
	anchors := map[string]string{}
	if g.survey(doc, nil, anchors); g.objects > maxObjects {
		return nil, nil, fmt.Errorf("the schema has %d parts, over the limit of %d", g.objects, maxObjects)
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft2020)
	c.AssertFormat()
	c.UseLoader(refuseLoad{})
	c.UseRegexpEngine(compilePattern)
	if err := c.AddResource(location, doc); err != nil {
		return nil, nil, fmt.Errorf("reading the schema: %w", err)
	}
	compiled, err := c.Compile(location)
	if err != nil {
		reason := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), location, "")), " ")
		return nil, nil, fmt.Errorf("the schema does not compile: %s", clip(reason, 600))
	}
	for pointer, name := range anchors {
		// What does not compile is data that only looks like an anchor.
		if target, err := c.Compile(location + "#" + pointer); err == nil {
			g.anchors[name] = append(g.anchors[name], target)
		}
	}
	root := g.node(compiled)
	for i := 0; i < len(g.queue); i++ {
		if err := g.expand(g.queue[i], map[*node]bool{}); err != nil {
			return nil, nil, err
		}
	}
	return root, g.nodes, nil
}

// survey counts what may be subschemas and notes where dynamic anchors stand.
func (g *graph) survey(v any, path []string, anchors map[string]string) {
	switch v := v.(type) {
	case bool:
		g.objects++
	case []any:
		for i, element := range v {
			g.survey(element, append(path, strconv.Itoa(i)), anchors)
		}
	case map[string]any:
		g.objects++
		if name, ok := v["$dynamicAnchor"].(string); ok || v["$recursiveAnchor"] == true {
			pointer, escape := "", strings.NewReplacer("~", "~0", "/", "~1")
			for _, step := range path {
				pointer += "/" + url.PathEscape(escape.Replace(step))
			}
			anchors[pointer] = name
		}
		for name, member := range v {
			g.survey(member, append(path, name), anchors)
		}
	}
}

func (g *graph) node(s *jsonschema.Schema) *node {
	if n := g.nodes[s]; n != nil {
		return n
	}
	n := &node{Schema: s}
	g.nodes[s] = n
	g.queue = append(g.queue, n)
	if s.Types != nil {
		n.types = s.Types.ToStrings()
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.Properties)), s.Required) {
		n.declared.add(name)
	}
	// From draft 7 on, the validator copies each string for the content keywords,
	// which are not asserted. For a plain string, draft 6 differs in nothing else.
	if slices.Equal(n.types, []string{"string"}) && s.DraftVersion > 6 && len(g.inPlace(s)) == 0 {
		s.DraftVersion = 6
	}
	return n
}

// expand fills in n.applied, and queues the subschemas for n's members and items.
func (g *graph) expand(n *node, open map[*node]bool) error {
	if n.applied != nil {
		return nil
	}
	if open[n] {
		return fmt.Errorf("the schema refers to itself without end at %q", strings.TrimPrefix(n.Location, location))
	}
	open[n] = true
	applied := []*node{n}
	for _, s := range g.inPlace(n.Schema) {
		next := g.node(s)
		if err := g.expand(next, open); err != nil {
			return err
		}
		if g.applied += len(next.applied); g.applied > maxApplied {
			return errors.New("the schema's references multiply into too many checks; flatten them")
		}
		applied = append(applied, next.applied...)
	}
	n.applied = applied
	for _, s := range subschemas(slices.Collect(maps.Values(n.Properties)), slices.Collect(maps.Values(n.PatternProperties)),
		n.AdditionalProperties, n.UnevaluatedProperties, n.PropertyNames,
		n.Items, n.AdditionalItems, n.PrefixItems, n.Items2020, n.UnevaluatedItems, n.Contains) {
		g.node(s)
	}
	return nil
}

// inPlace returns the subschemas of s that apply to the same value as s does.
func (g *graph) inPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	list := subschemas(s.Ref, s.AllOf, s.AnyOf, s.OneOf, s.Not, s.If, s.Then, s.Else,
		slices.Collect(maps.Values(s.DependentSchemas)))
	list = append(list, subschemas(slices.Collect(maps.Values(s.Dependencies))...)...)
	dynamic := func(target *jsonschema.Schema, anchor string) {
		list = append(list, g.anchors[anchor]...)
		if !slices.Contains(g.anchors[anchor], target) {
			list = append(list, target)
		}
	}
	if s.RecursiveRef != nil {
		dynamic(s.RecursiveRef, "")
	}
	if s.DynamicRef != nil {
		dynamic(s.DynamicRef.Ref, s.DynamicRef.Anchor)
	}
	return list
}

// subschemas flattens keywords that hold a schema, a list of them or neither.
func subschemas(keywords ...any) (list []*jsonschema.Schema) {
	for _, keyword := range keywords {
		switch keyword := keyword.(type) {
		case *jsonschema.Schema:
			if keyword != nil {
				list = append(list, keyword)
			}
		case []*jsonschema.Schema:
			list = append(list, keyword...)
		}
	}
	return list
}
