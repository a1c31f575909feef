package accesslog

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/flyball/flyball/internal/money"
)

const maxCost = 1e15

var (
	grouped        = regexp.MustCompile(`^[1-9]\d{0,2}([,' \x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	eitherNotation = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	ungroup        = strings.NewReplacer(",", "", "'", "", " ", "", "\u00a0", "", "\u202f", "")
)

// costCounts tell whether costs could be money.
type costCounts struct {
	Fractions int // So many requests have a cost that is not whole.
	BelowOne  int // So many have a cost between 0 and 1.
}

var errCost = errors.New("its cost is not a number from 0 to 10^15")

// plainNumber takes away a currency's sign, and what a spreadsheet does to a number.
func (p *parser) plainNumber(text string) (string, error) {
	_, text = money.Cut(text)
	switch {
	case p.decimalComma && eitherNotation.MatchString(text):
		return "", fmt.Errorf("the cost %q could be thousands or a fraction; write it without a separator", text)
	case strings.HasPrefix(text, "."):
		return "0" + text, nil
	case strings.Trim(text, "0123456789.") == "":
	case grouped.MatchString(text):
		return ungroup.Replace(text), nil
	case p.decimalComma:
		return strings.Replace(text, ",", ".", 1), nil
	}
	return text, nil
}

// sumCosts rounds a fraction up, as settling does.
func (p *parser) sumCosts() error {
	sum := 0.0
	for _, text := range p.costs {
		text, err := p.plainNumber(text)
		if err != nil {
			return err
		}
		n, err := strconv.ParseFloat(text, 64)
		sum += n
		if err != nil || !(n >= 0 && sum <= maxCost) {
			return errCost
		}
	}
	if sum != math.Ceil(sum) {
		p.counts.Fractions++
	}
	if sum > 0 && sum < 1 {
		p.counts.BelowOne++
	}
	p.values[Cost] = strconv.FormatInt(int64(math.Ceil(sum)), 10)
	return nil
}

// convertAmounts turns the line's money into millionths.
func (p *parser) convertAmounts() (err error) {
	if len(p.costs) > 0 {
		p.values[CostAsAmount], err = p.millionths(p.costs...)
	}
	if err == nil && p.values[Amount] != "" {
		p.values[Amount], err = p.millionths(p.values[Amount])
	}
	return err
}

func (p *parser) millionths(amounts ...string) (string, error) {
	var sum int64
	for _, text := range amounts {
		text, err := p.plainNumber(text)
		if err != nil {
			return "", err
		}
		units, ok := money.Dollar.Parse(text)
		if !ok || units > maxCost {
			return "", errors.New("its cost is not an amount from 0 to 10^9")
		}
		sum += units
	}
	return strconv.FormatInt(sum, 10), nil
}
