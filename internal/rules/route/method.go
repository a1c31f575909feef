package route

// WithoutMethod returns a pattern for p's host and path under every method.
func (p *Pattern) WithoutMethod() Pattern {
	every := *p
	every.method = ""
	return every
}
