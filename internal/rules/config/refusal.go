package config

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// maxRefusalBytes bounds a refusal's message and URL, which some doors send in headers.
const maxRefusalBytes = 500

// A Refusal is what a rule answers in place of the default. A field that is not set keeps its default.
type Refusal struct {
	Status  int      `yaml:"status" doc:"An error status, such as 402. Default: 429."`
	Message string   `yaml:"message" doc:"A sentence for the caller."`
	URL     *url.URL `yaml:"url" doc:"A page that tells the caller what to do, such as your billing page."`
}

func (r *Refusal) validate(p place) {
	if r == nil {
		return
	}
	if (r.Status != 0 || p.at("status").node != nil) && (r.Status < http.StatusBadRequest || r.Status > 599) {
		p.at("status").errorf("must be an error status, from 400 to 599, such as 402")
	}
	r.Message = strings.Join(strings.Fields(r.Message), " ")
	if !isPlainText(r.Message, maxRefusalBytes) {
		p.at("message").errorf("must be up to %d bytes of text, without control characters", maxRefusalBytes)
	}
	switch u := r.URL; {
	case u == nil:
	case u.Scheme != "http" && u.Scheme != "https" || u.User != nil:
		p.at("url").errorf("needs an http or https URL with no password, since every refused caller sees it")
	case len(u.String()) > maxRefusalBytes:
		p.at("url").errorf("is over %d bytes", maxRefusalBytes)
	}
}

func (r *Refusal) describe() string {
	sentence := fmt.Sprintf("A refusal has status %d", cmp.Or(r.Status, http.StatusTooManyRequests))
	if r.Message != "" {
		sentence += fmt.Sprintf(", and says %q", r.Message)
	}
	if r.URL != nil {
		sentence += ", with a link to " + r.URL.String()
	}
	return sentence
}
