"""The ClassAd language: values, syntax, the attributes that an expression reads, and the bridge to `classad2`."""
