package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/redis/rueidis"
)

// How a request ends when Redis gives no answer.
var (
	errNotRun   = errors.New("the rate limit store is out of reach")
	errMayBeRun = errors.New("the rate limit store did not answer")
)

// Causes of an outage, besides the client's errors.
var (
	errNoAnswer = errors.New("no answer within the timeout")
	errTooSlow  = errors.New("answers take longer than the timeout")
	errLate     = errors.New("calls keep arriving after their deadline")
	errGarbled  = errors.New("the script's reply makes no sense")
)

// isScriptError reports whether Redis's error came from within the script, which may have written by then.
func isScriptError(err error) bool { return strings.Contains(err.Error(), "user_script") }

// isMisconfiguration reports whether err will last until someone changes a setting.
func isMisconfiguration(err error) bool {
	var certificate *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var network *net.OpError
	if errors.As(err, &certificate) || errors.As(err, &notTLS) || errors.As(err, &network) && network.Op == "remote error" {
		return true
	}
	var answer *rueidis.RedisError
	if !errors.As(err, &answer) {
		return false
	}
	for _, passing := range []string{"LOADING", "BUSY", "OOM", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MISCONF", "NOREPLICAS", "max number of clients"} {
		if strings.Contains(answer.Error(), passing) {
			return false
		}
	}
	return true
}

// explain adds what to do about err, where Redis's own words do not say. It drops the
// arguments that Redis quotes of an unknown command, since one may be the password.
func explain(err error) error {
	text, _, quoted := strings.Cut(err.Error(), ", with args beginning")
	switch {
	case strings.Contains(text, "unknown command 'EVAL"):
		return errors.New("the server runs no scripts; if it is a sentinel, add ?master_set=NAME to the URL")
	case strings.Contains(text, "No such master"):
		return errors.New("the sentinel knows no master_set of that name")
	case strings.Contains(text, "Error compiling script"):
		return errors.New("the server is older than Redis 7: " + text)
	case errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	case quoted:
		return errors.New(text)
	}
	return err
}
