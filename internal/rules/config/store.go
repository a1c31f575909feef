package config

import (
	"errors"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/flyball/flyball"
)

// DefaultStateFile is in the working directory.
const DefaultStateFile = "flyball.state"

var redisSchemes = []string{"redis", "rediss", "valkey", "valkeys", "unix"}

// Store says where counts are kept. Once validated, exactly one of Redis, File and Memory is set.
type Store struct {
	Redis     Secret              `yaml:"redis" doc:"A Redis URL, such as redis://127.0.0.1:6379."`
	Username  string              `yaml:"username" doc:"The Redis user, in place of the URL's."`
	Password  Secret              `yaml:"password" doc:"The Redis password as it is, with no percent-encoding, in place of the URL's."`
	Prefix    string              `yaml:"prefix" doc:"Starts every Redis key."`
	Timeout   time.Duration       `yaml:"timeout" doc:"How long a request waits for Redis. Default: 100ms."`
	OnFailure flyball.FailureMode `yaml:"on_failure" doc:"What rules do while Redis is away. Default: local."`
	Instances int                 `yaml:"instances" doc:"How many instances share the limits while Redis is away. Default: counted."`

	File   string `yaml:"file" path:"true" doc:"Without Redis, keeps bans and limits of over a minute across restarts. Made once a ban or a limit of a day or more needs it. Default: flyball.state."`
	Memory bool   `yaml:"-"` // It is written `store: memory`.
}

func (s *Store) decode(d *decoder, p place) {
	if p.node.Kind != yaml.ScalarNode {
		d.fields(p, reflect.ValueOf(s).Elem())
		return
	}
	d.scalar(p, func(text string) error {
		s.Memory = fold(text) == "memory"
		if !s.Memory {
			return errors.New("write memory, {redis: URL} or {file: PATH}")
		}
		return nil
	})
}

func (s *Store) validate(p place) {
	checkWord(p.at("on_failure"), &s.OnFailure, failureModes)
	if s.Redis != "" {
		if s.File != "" || s.Memory {
			p.at("file").errorf("does not go with redis, which keeps everything itself: remove one")
		}
		u, err := url.Parse(strings.TrimSpace(string(s.Redis)))
		if err != nil || !slices.Contains(redisSchemes, u.Scheme) || u.Opaque != "" {
			p.at("redis").errorf("needs a URL such as redis://127.0.0.1:6379, or rediss:// for TLS; " +
				"give a password as store.password, or percent-encoded")
		}
		return
	}
	if (s.Username != "" || s.Password != "") && !p.at("redis").unread() {
		p.errorf("username and password apply only to Redis: add redis, or remove them")
	}
	if (s.Prefix != "" || s.Timeout != 0 || s.OnFailure != "" || s.Instances != 0) && !p.at("redis").unread() {
		p.errorf("prefix, timeout, on_failure and instances apply only to Redis: add redis, or remove them")
	}
	if s.File == "" && !s.Memory {
		s.File = DefaultStateFile
	}
}
