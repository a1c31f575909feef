package admin

import (
	"slices"

	"github.com/flyball/flyball/internal/observe/traffic"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
)

// Counted returns the names under which an engine's decisions are counted.
func Counted(engine *rules.Engine) (counted []traffic.Rule) {
	file, plans := engine.File(), engine.Plans()
	for _, r := range file.Rules {
		global := !slices.ContainsFunc(r.Key, func(part config.KeyPart) bool { return part.Kind != config.KeyGlobal })
		counted = append(counted, traffic.Rule{
			Name: r.Name, Plans: plans, Shadow: r.Shadow, Global: global,
			Settles: r.Settle != nil || r.Cost.Field != "", Currency: r.Currency(),
		})
		if r.PerAddress > 0 {
			counted = append(counted, traffic.Rule{Name: r.Name + "/address", Plans: plans, Shadow: r.Shadow, Currency: r.Currency()})
		}
	}
	if file.Gateway != nil && file.Gateway.Shed {
		counted = append(counted, traffic.Rule{Name: traffic.ShedRule, Plans: plans, Sheds: true})
	}
	return counted
}
