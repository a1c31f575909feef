package live

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/observe/decisionlog"
	"github.com/flyball/flyball/internal/observe/metrics"
	"github.com/flyball/flyball/internal/observe/webhook"
	"github.com/flyball/flyball/internal/rules/config"
)

// outputs are the listeners that a policy itself asks for. Each starts with the first version
// that has it, and runs until Close, since requests that began under that version may still end.
type outputs struct {
	log      atomic.Pointer[decisionlog.Log]
	webhooks atomic.Pointer[webhook.Sender]
	closing  sync.Once
}

// listenerFor returns what hears the events of a version, once startOutputs has been called for that.
func (p *Policy) listenerFor(file *config.File) observe.Listener {
	var listeners []observe.Listener
	if p.options.Observe != nil {
		listeners = append(listeners, p.options.Observe)
	}
	if file.Log != nil {
		listeners = append(listeners, func(event *observe.Event) { p.log.Load().Observe(event) })
	}
	if file.Webhook != nil {
		listeners = append(listeners, func(event *observe.Event) { p.webhooks.Load().Observe(event) })
	}
	return observe.All(listeners...)
}

// startOutputs starts a version's decision log and webhooks. It is the last step of Apply that can fail.
func (p *Policy) startOutputs(file *config.File, now func() time.Time) error {
	if file.Log != nil {
		out, err := openLog(file.Log)
		if err != nil {
			return err
		}
		if log := p.log.Load(); log != nil {
			log.MoveTo(out)
		} else {
			p.log.Store(decisionlog.Start(out, now, p.options.Log))
		}
	}
	if file.Webhook != nil {
		endpoint := webhook.Endpoint{URL: file.Webhook.URL.String(), Key: file.Webhook.Key()}
		if sender := p.webhooks.Load(); sender != nil {
			sender.Use(endpoint)
		} else {
			p.webhooks.Store(webhook.Start(endpoint, p.limiter, p.options.Log))
		}
	}
	return nil
}

func openLog(log *config.Log) (*decisionlog.Output, error) {
	if log.Stdout {
		return decisionlog.Stdout(), nil
	}
	out, err := decisionlog.OpenFile(log.File)
	if err != nil {
		return nil, fmt.Errorf("log.file: %w", err)
	}
	return out, nil
}

// reopenLog opens the log of the version in force again, so that it is rotated even while the policy's file is broken.
func (p *Policy) reopenLog() {
	p.applying.Lock()
	defer p.applying.Unlock()
	if err := p.startOutputs(p.Engine().File(), nil); err != nil {
		p.options.Log.Error("the decision log could not be opened again, so it goes on in the same file", "error", err)
	}
}

// Observe is the [observe.Listener] of the version in force, for events that come from no ticket.
func (p *Policy) Observe(event *observe.Event) {
	if listener := p.Engine().Options().Observe; listener != nil {
		listener(event)
	}
}

// Metrics is the [metrics.Source] of the decision log and the webhooks.
func (p *Policy) Metrics(out metrics.Sink) {
	if log := p.log.Load(); log != nil {
		log.Metrics(out)
	}
	if sender := p.webhooks.Load(); sender != nil {
		sender.Metrics(out)
	}
}

func (p *Policy) closeOutputs() (err error) {
	p.closing.Do(func() {
		if log := p.log.Load(); log != nil {
			err = log.Close()
		}
		if sender := p.webhooks.Load(); sender != nil {
			sender.Close()
		}
	})
	return err
}
