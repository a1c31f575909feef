package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
)

// A Client is one to add to a clients file.
type Client struct {
	Name, Plan string
	Attrs      map[string]string
	Config     string // It is the policy's path. Empty means the default policy, if that exists.
	File       string // It is the clients file's path. Empty means the one that the policy names.
}

// Add appends the client to its file, and prints only its new key to out.
func (c *Client) Add(out, diagnostics io.Writer) error {
	policy, err := c.policy()
	if err != nil {
		return err
	}
	path, plan := cmp.Or(c.File, defaultClients), c.Plan
	if policy != nil {
		if err := policy.CheckPlan(plan); err != nil {
			return fmt.Errorf("--plan: %w", err)
		}
		path = cmp.Or(c.File, policy.Clients.File)
		if path == "" {
			return fmt.Errorf(`%s names no clients file: add "clients: {file: clients.yaml}" to it, or use --file`, policy.Path)
		}
		if plan != "" {
			plan, _ = policy.PlanNamed(plan)
		}
	}
	key, err := clients.Add(path, c.Name, plan, c.Attrs)
	if err != nil {
		return err
	}
	fmt.Fprintf(diagnostics, "Added %s to %s. Keep its key, which cannot be shown again.\n", c.Name, path)
	_, err = fmt.Fprintln(out, key)
	return err
}

// policy returns nil if none is named and the default one is absent, or is about another clients file.
func (c *Client) policy() (*config.File, error) {
	policy, err := config.LoadPlans(cmp.Or(c.Config, DefaultPolicy))
	unrelated := c.File != "" && (err != nil || !samePath(c.File, policy.Clients.File))
	if c.Config == "" && (errors.Is(err, fs.ErrNotExist) || unrelated) {
		return nil, nil
	}
	return policy, err
}

func samePath(a, b string) bool {
	a, _ = filepath.Abs(a)
	b, _ = filepath.Abs(b)
	return a == b
}
