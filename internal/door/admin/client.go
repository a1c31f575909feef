package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/words"
)

// A Client uses the admin API of a running server.
type Client struct {
	Address string // It is a URL, or an address as a policy writes it under listen.
	Token   string
}

// Act carries out show, reset, ban, unban, override, grant or forget.
func (c Client) Act(ctx context.Context, action string, request KeyRequest) (report Report, err error) {
	err = c.call(ctx, http.MethodPost, "v1/keys/"+action, &request, &report)
	return report, err
}

// List returns the bans and overrides in force.
func (c Client) List(ctx context.Context) (list KeyList, err error) {
	err = c.call(ctx, http.MethodGet, "v1/keys", nil, &list)
	return list, err
}

// Lift ends a ban or an override, and returns it.
func (c Client) Lift(ctx context.Context, id string) (lifted Intervention, err error) {
	err = c.call(ctx, http.MethodPost, "v1/keys/lift", &KeyRequest{ID: id}, &lifted)
	return lifted, err
}

// ErrNoAnswer is wrapped by the error of a call that got no answer, and so may or may not have been carried out.
var ErrNoAnswer = errors.New("no admin listener answers")

func (c Client) httpClient() *http.Client {
	client := &http.Client{
		Timeout: 30 * time.Second,
		// A redirect would carry an API key elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if path, isUnix := c.socketPath(); isUnix {
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}
		client.Transport = &http.Transport{DialContext: dial, DisableKeepAlives: true}
	}
	return client
}

func (c Client) socketPath() (path string, isUnix bool) {
	path, isUnix = strings.CutPrefix(strings.TrimSpace(c.Address), "unix:")
	return strings.TrimPrefix(path, "//"), isUnix
}

func (c Client) call(ctx context.Context, method, path string, request *KeyRequest, answer any) error {
	base, err := c.baseURL()
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if request != nil {
		_ = json.NewEncoder(&body).Encode(request)
	}
	r, err := http.NewRequestWithContext(ctx, method, base.JoinPath(path).String(), &body)
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.Token))
	}
	response, err := c.httpClient().Do(r)
	if err != nil {
		return fmt.Errorf("%w at %s (%w): start the server with one, or name it with --admin",
			ErrNoAnswer, base.Redacted(), errors.Unwrap(err))
	}
	defer response.Body.Close()
	var problem httpx.Refusal
	switch decoder := json.NewDecoder(response.Body); {
	case response.StatusCode == http.StatusOK && decoder.Decode(answer) == nil:
		return nil
	case response.StatusCode == http.StatusUnauthorized:
		return errors.New("the admin token is missing or wrong: set FLYBALL_ADMIN_TOKEN")
	case decoder.Decode(&problem) == nil && problem.Message != "":
		return errors.New(words.Printable(problem.Message))
	}
	return fmt.Errorf("%s answered %s, and does not look like an admin listener", base.Redacted(), response.Status)
}

func (c Client) baseURL() (*url.URL, error) {
	address := strings.TrimSpace(c.Address)
	if _, isUnix := c.socketPath(); isUnix {
		address = "http://localhost"
	}
	if strings.Trim(address, "0123456789") == "" {
		address = ":" + address
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" {
		return nil, errors.New("--admin needs an address such as 127.0.0.1:9090, or a URL")
	}
	if addr, _ := netip.ParseAddr(base.Hostname()); base.Hostname() == "" || addr.IsUnspecified() {
		base.Host = net.JoinHostPort("localhost", base.Port())
	}
	return base, nil
}
