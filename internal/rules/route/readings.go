package route

import (
	"bytes"
	"encoding/hex"
	"unicode"
	"unicode/utf8"
)

// encodedSlash stands for %2F within a segment. %00 is read as a space.
const encodedSlash = 0

// A step is something that some servers do to a path and others do not.
type step struct {
	needs string // The step changes nothing in a path without one of these bytes.
	apply func(dst, path []byte) []byte
}

// rewrites can move a request out of one route and into another. Beside each stand the servers that do it.
var rewrites = []step{
	{"%", appendDecoded},               // a proxy decodes, and then the application
	{";", eachSegment(withoutParams)},  // servlet containers, before they decode
	{"\x00", asSlash(encodedSlash)},    // nginx, WSGI, ASGI, gin
	{`\`, asSlash('\\')},               // IIS, and URL parsers that follow browsers
	{"/", withoutAuthority},            // those parsers again
	{";", eachSegment(withoutParams)},  // servlet containers behind a proxy that decodes
	{"/", eachSegment(withoutPadding)}, // older Spring
	{"/", withoutEmptySegments},        // nginx and Go, before they resolve dots
	{".", withoutDotSegments},          // most, but not Express, Flask or chi
	{"/", withoutEmptySegments},        // a framework behind a proxy that resolves dots
}

// aliases are further names for the same route. Beside each stand the frameworks that have it.
var aliases = []step{
	{".", withoutFrontController}, // Laravel, Symfony
	{".", withoutFormat},          // Rails, older Spring
}

// appendDecoded decodes percent escapes, leaves broken ones as they are, and folds case.
func appendDecoded(dst, path []byte) []byte {
	start, ascii := len(dst), true
	for i := 0; i < len(path); i++ {
		c := [1]byte{path[i]}
		if c[0] == '%' && i+2 < len(path) {
			if _, err := hex.Decode(c[:], path[i+1:i+3]); err == nil {
				i += 2
				switch c[0] {
				case '/':
					c[0] = encodedSlash
				case encodedSlash:
					c[0] = ' '
				}
			}
		}
		dst, ascii = append(dst, c[0]), ascii && c[0] < utf8.RuneSelf
	}
	lowerASCII(dst[start:])
	if ascii {
		return dst
	}
	end := len(dst)
	for text := dst[start:]; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError {
			dst = append(dst, text[:size]...)
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
		text = text[size:]
	}
	return append(dst[:start], dst[end:]...)
}

// cutSegment splits the first segment, without its slash, from a path that is not empty.
func cutSegment(path []byte) (segment, rest []byte) {
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			return path[1:i], path[i:]
		}
	}
	return path[1:], nil
}

func eachSegment(shorten func(segment []byte) []byte) func(dst, path []byte) []byte {
	return func(dst, path []byte) []byte {
		for len(path) > 0 {
			var segment []byte
			segment, path = cutSegment(path)
			dst = append(append(dst, '/'), shorten(segment)...)
		}
		return dst
	}
}

func withoutParams(segment []byte) []byte {
	segment, _, _ = bytes.Cut(segment, []byte(";"))
	return segment
}

func withoutPadding(segment []byte) []byte {
	return bytes.TrimFunc(segment, func(r rune) bool { return r != encodedSlash && r <= ' ' || unicode.IsSpace(r) })
}

func asSlash(separator byte) func(dst, path []byte) []byte {
	return func(dst, path []byte) []byte {
		for _, c := range path {
			if c == separator {
				c = '/'
			}
			dst = append(dst, c)
		}
		return dst
	}
}

// withoutAuthority reads //host/path as /path.
func withoutAuthority(dst, path []byte) []byte {
	if rest := bytes.TrimLeft(path, "/"); len(path)-len(rest) > 1 {
		_, path = cutSegment(path[len(path)-len(rest)-1:])
	}
	return append(dst, path...)
}

func withoutEmptySegments(dst, path []byte) []byte {
	for i, c := range path {
		if i == 0 || c != '/' || path[i-1] != '/' {
			dst = append(dst, c)
		}
	}
	return dst
}

func withoutDotSegments(dst, path []byte) []byte {
	start := len(dst)
	for len(path) > 0 {
		var segment []byte
		segment, path = cutSegment(path)
		switch string(segment) {
		case ".":
		case "..":
			dst = dst[:start+max(bytes.LastIndexByte(dst[start:], '/'), 0)]
		default:
			dst = append(append(dst, '/'), segment...)
		}
	}
	return dst
}

// withoutFrontController reads /index.php/login as /login.
func withoutFrontController(dst, path []byte) []byte {
	if first, rest := cutSegment(path); string(first) == "index.php" {
		path = rest
	}
	return append(dst, path...)
}

// withoutFormat reads /login.json as /login.
func withoutFormat(dst, path []byte) []byte {
	trimmed := bytes.TrimRight(path, "/")
	if dot := bytes.LastIndexByte(trimmed, '.'); dot > bytes.LastIndexByte(trimmed, '/')+1 {
		path = trimmed[:dot]
	}
	return append(dst, path...)
}
