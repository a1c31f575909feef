package config

import (
	"reflect"

	"go.yaml.in/yaml/v3"
)

func decodeAs[T any](d *decoder, p place) (value T) {
	d.value(p, reflect.ValueOf(&value).Elem())
	return value
}

func (pp *PerPlan[T]) decode(d *decoder, p place) {
	if p.node.Kind == yaml.SequenceNode {
		d.fail(p, "needs a single value, or one for each plan: for several limits write several rules, which a request pays together")
		*pp = PerPlan[T]{}
		return
	}
	if p.node.Kind != yaml.MappingNode {
		*pp = ForAll(decodeAs[T](d, p))
		return
	}
	*pp = (PerPlan[T]{})
	if len(p.node.Content)/2 > MaxPlans {
		d.fail(p, "has over %d plans: give single clients their own limits instead", MaxPlans)
		return
	}
	for name, entry := range d.entries(p) {
		plan := planName(name)
		if _, twice := (*pp)[plan]; twice {
			d.fail(entry, "is given twice")
			continue
		}
		(*pp)[plan] = decodeAs[T](d, entry)
	}
}

// planName forgives the letter case of the two plans that flyball names.
func planName(name string) string {
	if folded := fold(name); folded == DefaultPlan || folded == Anonymous {
		return folded
	}
	return name
}

func (c *Count) decode(d *decoder, p place) {
	for _, item := range itemsOf(p) {
		d.scalar(item, func(text string) error { return c.UnmarshalText([]byte(text)) })
	}
}

// decode also reads a lone rate, or a lone number of slots.
func (a *Allowance) decode(d *decoder, p place) {
	if p.node.Kind != yaml.ScalarNode {
		d.fields(p, reflect.ValueOf(a).Elem())
		return
	}
	d.scalar(p, func(text string) (err error) {
		*a, err = ParseAllowance(text)
		return err
	})
}

// ParseAllowance reads a rate, a number of slots for a concurrency rule, or unlimited for either.
func ParseAllowance(text string) (Allowance, error) {
	var own Allowance
	if slots := new(Slots); slots.UnmarshalText([]byte(text)) == nil {
		own.Concurrent = slots
	}
	rate, err := ParseRate(text)
	if err == nil {
		own.Limit = &rate
	} else if own.Concurrent == nil {
		return Allowance{}, err
	}
	return own, nil
}
