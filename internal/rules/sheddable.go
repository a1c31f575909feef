package rules

// MayBeShed reports whether the request goes on to a gateway that sheds load, and so may yet be refused.
func (o *Outcome) MayBeShed() bool {
	gateway := o.engine.file.Gateway
	return o.atGateway && gateway != nil && gateway.Shed && o.Admitted() && o.Verdict != Skipped
}
