// Package accesslog reads the access logs of servers, proxies and CDNs, as text, JSON or CSV, and gives
// their requests back in time order. It keeps only the fields that it is asked for, packed.
package accesslog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Field indexes Entry.Values.
type Field int

// The fields.
const (
	Address Field = iota // It has no port, and may be a host name.
	Key                  // It tells clients apart, and may be a secret.
	Name                 // It tells clients apart, and may be shown.
	Plan                 // It is the client's plan.
	Method
	Host
	Path  // It is as it was sent.
	Query // It has no question mark.
	Status
	Bytes        // It is the size of the response's body.
	Cost         // It is a whole number.
	Duration     // It is in whole microseconds.
	Amount       // It is what the request cost in money, in millionths.
	CostAsAmount // It is Cost taken as money: in millionths, and not rounded.
	Model        // It is the model that a call to an LLM API names.
	Attrs        // They are the client's attributes, as a JSON object.
	timeField
	dateField      // It has the date, where the time field has only the time of day.
	endField       // It is when the response was sent.
	forwardedField // It is X-Forwarded-For.

	// FirstHeader is the field of the first of Options.Headers. Options.ResponseHeaders follow those.
	FirstHeader
)

var fieldNames = map[string]Field{
	"time": timeField, "address": Address, "key": Key, "client_name": Name, "plan": Plan, "method": Method, "host": Host,
	"path": Path, "query": Query, "status": Status, "bytes": Bytes, "cost": Cost, "amount": Amount, "duration": Duration,
	"model": Model,
}

// aliases are the names of each field in JSON and CSV, the best first.
var aliases = [FirstHeader]string{
	timeField: "StartUTC StartLocal start_time msec EdgeStartTimestamp timestamp(ms) time ts timestamp time_iso8601 time_local " +
		"datetime started_at created_at date",
	dateField: "date",
	endField:  "EdgeEndTimestamp",
	Address: "address request.client_ip request.remote_ip request.remote_addr ClientHost ClientAddr client_ip remote_addr " +
		"remote_ip remote_address ip ip_address client_address source.ip httpRequest.remoteIp c-ip " +
		"downstream_remote_address x_forwarded_for http_x_forwarded_for",
	forwardedField: strings.Join(headerNames(forwardedFor), " "),
	Key:            "key api_key token client client_id user",
	Name:           "client_name tenant tenant_id customer customer_id account account_id org org_id consumer.username consumer.custom_id",
	Plan:           "plan",
	Model:          "model",
	Method: "method request.method request_method http_method http.request.method " +
		"httpRequest.requestMethod ClientRequestMethod cs-method",
	Host: "host request.host http_host server_name authority :authority ClientRequestHost x-host-header cs-host cs(Host) " +
		"request.headers.host",
	Path: "request_line request_uri request.uri RequestPath path url uri url.path httpRequest.requestUrl ClientRequestURI " +
		"ClientRequestPath cs-uri cs-uri-stem x-envoy-origin-path request",
	Query: "query query_string args url.query cs-uri-query",
	Status: "status DownstreamStatus status_code response_code http.response.status_code httpRequest.status response.status " +
		"EdgeResponseStatus sc-status",
	Bytes:    "bytes size DownstreamContentSize body_bytes_sent bytes_sent response.size EdgeResponseBodyBytes EdgeResponseBytes sc-bytes",
	Amount:   "cost_usd cost_eur cost_gbp spend",
	Cost:     "cost",
	Duration: "duration request_time duration_us duration_ms duration_s latencies.request time-taken httpRequest.latency",
}

const forwardedFor = "X-Forwarded-For"

func headerNames(header string) []string {
	return []string{"request.headers." + header, "request_" + header, "http_" + header, "headers." + header,
		"ClientRequest" + header, "cs(" + header + ")", header}
}

func responseHeaderNames(header string) []string {
	return []string{"resp_headers." + header, "response.headers." + header, "downstream_" + header, "origin_" + header,
		"sent_http_" + header, "upstream_http_" + header, "sc(" + header + ")", header}
}

// Options say what to keep of a log, and where to find it.
type Options struct {
	Keep            []Field
	Headers         []string // They are headers of the request, and are all kept.
	ResponseHeaders []string

	// A decision log gives the cost and the key of each of Rules. ForPolicy leaves out its requests that have no route.
	Rules     []RuleName
	ForPolicy bool

	// Sources gives the JSON field or CSV column of a field, by the field's own name or as
	// "header:NAME". The cost may have several, joined by + or a comma, which are summed.
	Sources map[string]string

	// Format is the log_format of nginx or the LogFormat of Apache, with or without its directive and quotes.
	// By default a file's format is found out.
	Format string

	TimeFormat string         // It is a Go layout, or "seconds". By default each unambiguous form is read.
	TimeZone   *time.Location // It is for times that name no zone. The default is UTC.

	// Group, if set, lets the log be split into parts, with all the requests of a group in one of them.
	Group func(values []string) string

	Progress func(lines int) // It is called now and then while reading.
}

// Header returns the field of one of o.Headers, or false.
func (o *Options) Header(name string) (Field, bool) {
	i := slices.IndexFunc(o.Headers, func(h string) bool { return strings.EqualFold(h, name) })
	return FirstHeader + Field(i), i >= 0
}

// ResponseHeader returns the field of one of o.ResponseHeaders, or false.
func (o *Options) ResponseHeader(name string) (Field, bool) {
	i := slices.IndexFunc(o.ResponseHeaders, func(h string) bool { return strings.EqualFold(h, name) })
	return FirstHeader + Field(len(o.Headers)+i), i >= 0
}

// groupedParts is enough that what is known about the groups of one part fits in a processor's cache.
const groupedParts = 32

// A schema is Options, prepared for the parsers.
type schema struct {
	Options
	parts   int
	width   int      // It is the length of Entry.Values.
	sources []source // The likeliest comes first.
	named   int      // The user named this many of the first sources.

	template *template // It is made from Format.
}

// A source is a JSON field or CSV column that can supply a field.
type source struct {
	name   string
	folded string
	field  Field
	unit   float64 // It is the unit of a duration, if the name tells it.
}

func newSource(name string, f Field) source {
	s := source{name: name, folded: fold(name), field: f}
	if f == Duration {
		s.unit = unitNamed(name)
	}
	return s
}

// fold makes Remote-Addr, remote_addr, remoteAddr and remote.addr alike.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(" \t\u00a0\ufeff_-.>@$", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

func newSchema(o Options) (*schema, error) {
	s := &schema{Options: o, width: int(FirstHeader) + len(o.Headers) + len(o.ResponseHeaders) + 2*len(o.Rules)}
	s.Keep, s.TimeZone = slices.Clone(o.Keep), cmp.Or(o.TimeZone, time.UTC)
	s.parts = 1
	if o.Group != nil {
		s.parts = groupedParts
	}
	names, fields := make([][]string, s.width), maps.Clone(fieldNames)
	for f, list := range aliases {
		names[f] = strings.Fields(list)
	}
	for _, h := range o.Headers {
		f, _ := o.Header(h)
		names[f] = headerNames(h)
		fields["header:"+strings.ToLower(h)], s.Keep = f, append(s.Keep, f)
	}
	for _, h := range o.ResponseHeaders {
		f, _ := o.ResponseHeader(h)
		names[f] = responseHeaderNames(h)
		s.Keep = append(s.Keep, f)
	}
	for _, rule := range o.Rules {
		cost, key, _ := o.RuleFields(rule)
		s.Keep = append(s.Keep, cost, key)
	}
	slices.Sort(s.Keep)
	s.Keep = slices.Compact(s.Keep)

	for _, given := range slices.Sorted(maps.Keys(o.Sources)) {
		f, isKnown := fields[strings.ToLower(given)]
		if !isKnown {
			known := slices.Sorted(maps.Keys(fieldNames))
			return nil, fmt.Errorf("%q is not a field: use %s, or header:NAME for a header that a rule reads",
				given, strings.Join(known, ", "))
		}
		names[f] = nil
		if f == Key || f == Name {
			names[Key], names[Name] = nil, nil
		}
		for name := range strings.FieldsFuncSeq(o.Sources[given], func(r rune) bool { return f == Cost && (r == '+' || r == ',') }) {
			s.sources = append(s.sources, newSource(name, f))
		}
	}
	s.named = len(s.sources)
	for f, list := range names {
		for _, name := range list {
			s.sources = append(s.sources, newSource(name, Field(f)))
		}
	}
	if o.Format == "" {
		return s, nil
	}
	var err error
	if s.template, err = newTemplate(o.Format, s); err != nil {
		return nil, fmt.Errorf("--log-format: %w", err)
	}
	s.TimeFormat = cmp.Or(s.TimeFormat, s.template.timeLayout)
	return s, nil
}

// supplies reports whether one of the sources with these indexes is for a field.
func (s *schema) supplies(indexes []int, f Field) bool {
	return slices.ContainsFunc(indexes, func(i int) bool { return s.sources[i].field == f })
}

// sourcesNamed returns the indexes of the sources that a JSON field or CSV column is.
func (s *schema) sourcesNamed(name string) (indexes []int) {
	folded := fold(name)
	for i := range s.sources {
		if s.sources[i].folded == folded {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
