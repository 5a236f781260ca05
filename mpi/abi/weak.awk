# awk -f weak.awk SOURCE: an alias must be in the same translation unit as its target.
BEGIN { FS = "[ (*]+" }
/^[A-Za-z_]+ \**PMPIX?_/ { print "#pragma weak " substr($2, 2) " = " $2 }
