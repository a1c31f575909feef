package admin

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
)

//go:embed dashboard
var dashboardFiles embed.FS

var assetTag = regexp.MustCompile(`<link rel="stylesheet" href="(.+)">|<script src="(.+)"></script>`)

// page returns the dashboard with its styles and scripts inside it, and the content security policy
// that allows those alone. A browser sends no token for what a page links to, and a cookie would
// also reach the gateway on the same host.
var page = sync.OnceValues(func() (html, securityPolicy string) {
	hashes := map[string]string{}
	html = assetTag.ReplaceAllStringFunc(dashboardFile("index.html"), func(tag string) string {
		paths, element := assetTag.FindStringSubmatch(tag), "script"
		if paths[1] != "" {
			element = "style"
		}
		content := dashboardFile(paths[1] + paths[2])
		sum := sha256.Sum256([]byte(content))
		hashes[element] += " 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
		return "<" + element + ">" + content + "</" + element + ">"
	})
	for _, library := range []string{"uplot", "preact", "htm"} {
		html += "<!--\n" + library + ": " + dashboardFile(library+"/LICENSE") + "-->\n"
	}
	return html, "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"script-src" + hashes["script"] + "; style-src" + hashes["style"]
})

func dashboardFile(name string) string {
	content, err := dashboardFiles.ReadFile("dashboard/" + name)
	if err != nil {
		panic(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n") // A browser does the same before it checks a hash.
}

func writePage(w http.ResponseWriter, status int) {
	html, securityPolicy := page()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", securityPolicy)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, html)
}
