package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flyball/flyball/internal/cost/usage"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/rules/route"
)

// DefaultOutput is how many tokens of output settle: llm expects, unless the rule has a cost.
const DefaultOutput = 2000

// Cost is what a request costs: what its body says, or the highest of the Routes that match it, or else Default.
type Cost struct {
	Default int64 // It is filled in by validation, unless the file gives it.
	Routes  []RouteCost
	Items   bool   // It is the length of a body that is a JSON array.
	Field   string // It is this field of the body.

	hasDefault bool
}

// A RouteCost is the cost of one route.
type RouteCost struct {
	Route route.Pattern
	Cost  int64
}

// Stated reports whether the file gives the cost as numbers.
func (c *Cost) Stated() bool { return !c.InBody() && (c.hasDefault || len(c.Routes) > 0) }

// InBody reports whether a request's body gives its cost.
func (c *Cost) InBody() bool { return c.Items || c.Field != "" }

// decode leaves the work to read, since the rule's limit decides whether a cost is an amount.
func (*Cost) decode(*decoder, place) {}

func (c *Cost) read(p place, currency money.Currency) {
	d := new(decoder)
	number := func(at place) (units int64) {
		d.scalar(at, func(text string) (err error) {
			units, err = parseUnits(text, currency)
			return err
		})
		return units
	}
	if p.node.Kind != yaml.MappingNode {
		d.scalar(p, func(text string) error { return c.parse(text, currency) })
		return
	}
	seen := map[string]bool{}
	for name, entry := range d.entries(p) {
		pattern, err := route.Parse(name)
		switch isDefault := fold(name) == "default"; {
		case isNull(entry.node):
			d.fail(entry, "has no value: give one, or remove it")
		case isDefault && !c.hasDefault:
			c.Default, c.hasDefault = number(entry), true
		case isDefault || seen[pattern.String()]:
			d.fail(entry, "is given twice")
		case err != nil:
			d.fail(entry, "%v; a cost is given for routes, or for default", err)
		default:
			seen[pattern.String()] = true
			c.Routes = append(c.Routes, RouteCost{pattern, number(entry)})
		}
	}
}

func (c *Cost) parse(text string, currency money.Currency) (err error) {
	if word := fold(text); word == "" || word[0] < 'a' || word[0] > 'z' {
		c.hasDefault = true
		c.Default, err = parseUnits(text, currency)
		return err
	}
	kind, field, err := parseSource(text, []string{"items"}, []string{"body"})
	if err != nil {
		return errors.New("write a number, numbers by route, items or body:FIELD")
	}
	c.Items, c.Field = kind == "items", field
	if strings.Contains(field, "[") {
		return fmt.Errorf("%q can never match: a cost is one field, outside any list, such as body:page.size", field)
	}
	if c.Field != "" {
		c.Field, err = usage.ParsePath(field)
	}
	return err
}

// CostCurrency returns the currency of the rule's Cost.
func (r *Rule) CostCurrency() money.Currency {
	if r.MetersLLM() {
		return money.None
	}
	return r.currency
}

// NamedCost returns what a charge costs that gives no cost, and comes with no request.
func (r *Rule) NamedCost() int64 {
	if r.IsPriced() {
		return 1
	}
	return r.Cost.Default
}

const notOutput = "must be a whole number: under settle: llm, it is the tokens of output to expect"

func isAmount(text string) bool {
	quantity, err := ParseQuantity(text)
	return err == nil && quantity.Currency != money.None
}

// validateCost reads the cost. Under a limit in money, the default is the least that finds a budget spent.
func (r *Rule) validateCost(rule place) {
	p, c := rule.at("cost"), &r.Cost
	switch unitsUnknown := rule.at("settle").unread() || rule.at("limit").unread(); {
	case p.node == nil || p.unread():
	case r.MetersLLM() && isAmount(p.node.Value):
		p.errorf(notOutput)
	case unitsUnknown && strings.ContainsAny(p.node.Value, ".$€£"): // The cost may prove right once the units are known.
	default:
		c.read(p, r.CostCurrency())
	}
	isMoney := r.currency != money.None
	switch {
	case r.MetersLLM() && c.InBody():
		p.errorf(notOutput)
	case isMoney && c.Items:
		p.errorf("items are not money: give an amount, or body:FIELD")
	case isMoney && r.Settle != nil && r.Settle.CountsBytes():
		rule.at("settle").errorf("bytes are not money: settle from a header or a field that gives an amount")
	case isMoney && r.Settle == nil && !c.hasDefault && c.Default == 0 && !c.InBody() && !rule.at("settle").unread():
		p.errorf("needs an amount for every request, since the limit is money: write it like cost: 0.01, or add settle")
	}
	if r.MetersLLM() && !c.hasDefault {
		c.Default = cmp.Or(c.Default, DefaultOutput)
	} else if !c.hasDefault {
		c.Default = cmp.Or(c.Default, 1)
	}
}

// A Settle says where a response gives the real cost: in the usage of an LLM API, or else in the Source.
type Settle struct {
	usage.Source
	LLM bool
}

func (s *Settle) decode(d *decoder, p place) {
	items := itemsOf(p)
	if len(items) == 0 {
		d.fail(p, "is empty: name a source of the cost, or remove it")
	}
	for _, item := range items {
		d.scalar(item, func(text string) error {
			if fold(text) != "llm" {
				source, err := usage.Parse(text)
				s.Source = s.Or(source)
				if errors.Is(err, usage.ErrNeverMatches) {
					item.failCheck(err)
					return nil
				}
				return err
			}
			if len(items) > 1 {
				return errors.New("llm takes no alternatives: make two rules")
			}
			s.LLM = true
			return nil
		})
	}
}

func (s *Settle) String() string {
	if s.LLM {
		return "llm"
	}
	return s.Source.String()
}

// MetersLLM reports whether the rule has settle: llm.
func (r *Rule) MetersLLM() bool { return r.Settle != nil && r.Settle.LLM }

// NeedsModel reports whether the rule depends on the model that a request names.
func (r *Rule) NeedsModel() bool { return r.HasKey(KeyModel) || len(r.When.Models) > 0 || r.IsPriced() }

// IsForLLM reports whether the rule takes its requests for calls to an LLM API.
func (r *Rule) IsForLLM() bool { return r.MetersLLM() || r.NeedsModel() }
