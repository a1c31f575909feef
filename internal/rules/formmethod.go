package rules

import (
	"cmp"
	"iter"
	"net/http"

	"github.com/flyball/flyball/internal/cost/bodykey"
	"github.com/flyball/flyball/internal/rules/route"
)

// A browser's form can only be posted, so Rails and Laravel let it name another method in a field.

// methodRoutes returns the paths on which a POST would be limited otherwise under another method, or nil if there are none.
func methodRoutes(rules []rule) *route.Table {
	var paths []route.Pattern
	note := func(p *route.Pattern, matters bool) {
		if matters && p.Method() != "" {
			paths = append(paths, p.WithoutMethod())
		}
	}
	for i := range rules {
		r := &rules[i]
		for _, p := range r.Match {
			note(&p, p.Method() != http.MethodPost)
		}
		for _, p := range r.Except {
			note(&p, p.Method() == http.MethodPost)
		}
		for _, priced := range r.Cost.Routes {
			note(&priced.Route, priced.Route.Method() != http.MethodPost || priced.Cost < r.Cost.Default)
		}
	}
	return tableOf(paths)
}

// formMayNameMethod reports whether the request is a form whose _method would matter.
func (t *Ticket) formMayNameMethod(req *Request) bool {
	routes := t.engine.methodRoutes
	if routes == nil || req.Method != http.MethodPost || req.HTTP == nil || req.Door == ForwardAuth || !bodykey.IsForm(req.HTTP) {
		return false
	}
	t.hits = routes.Match(&t.target, t.hits)
	return len(t.hits) > 0
}

// followFormMethod adds the rules of the method that a form names. A form that cannot be buffered passes as a POST.
func (t *Ticket) followFormMethod(req *Request) {
	if !t.formMayNameMethod(req) {
		return
	}
	form, err := t.bodyOf(req).Sent(cmp.Or(int64(t.engine.file.MaxBody), bodykey.DefaultMaxBytes))
	if err != nil {
		return
	}
	if overrideMethod(&t.target, bodykey.Methods(form, req.Header.Get("Content-Type"))) {
		t.engine.index.find(req, t)
	}
}

// overrideMethod reports whether there were any methods. A framework may obey the first of several, or the last.
func overrideMethod(target *route.Request, methods iter.Seq[string]) bool {
	var first, last string
	for method := range methods {
		first, last = cmp.Or(first, method), method
	}
	if first != "" {
		target.Override(first)
	}
	if last != "" && last != first {
		target.Override(last)
	}
	return first != ""
}
