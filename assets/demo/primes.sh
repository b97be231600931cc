# Prints how many primes there are below a limit: primes.sh LIMIT
count=0
n=2
while [ "$n" -lt "$1" ]; do
  prime=1
  d=2
  while [ "$d" -lt "$n" ]; do
    if [ $((n % d)) -eq 0 ]; then
      prime=0
    fi
    d=$((d + 1))
  done
  count=$((count + prime))
  n=$((n + 1))
done
echo "$count"
