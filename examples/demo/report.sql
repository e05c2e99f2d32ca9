-- Similar signatures are likely to agree in all of at least one of their 16 bands. Pairing each with
-- only its neighbour in a band keeps a thousand copies of a licence from making 500,000 pairs.
CREATE TEMP TABLE candidates AS
SELECT DISTINCT * FROM (
    SELECT lag(paragraph) OVER (PARTITION BY band, bytes ORDER BY paragraph) AS one,
        paragraph AS other
    FROM signatures, generate_series(0, 15) AS band, substr(signature, 1 + 32 * band, 32) AS bytes
) AS neighbours
WHERE one IS NOT NULL;

CREATE TEMP TABLE pairs AS
SELECT one, other, similarity
FROM candidates
    JOIN signatures AS a ON a.paragraph = one
    JOIN signatures AS b ON b.paragraph = other,
    LATERAL (
        SELECT avg((substr(a.signature, byte, 4) = substr(b.signature, byte, 4))::int) AS similarity
        FROM generate_series(1, 512, 4) AS byte
    ) AS estimate
WHERE similarity >= 0.8;

\echo
SELECT format('Paragraphs that are at least 80%% like another: %s', count(DISTINCT paragraph))
FROM pairs, unnest(ARRAY[one, other]) AS paragraph;
SELECT 'Some of the pairs, with exact copies last:' FROM pairs LIMIT 1;

-- Those that differ, are short enough to read and come from different files are the most telling.
SELECT format(E'\n  %s%% alike\n  %s:%s\n      %s\n  %s:%s\n      %s', round(100 * similarity),
    a.file, a.line, left(a.body, 180), b.file, b.line, left(b.body, 180))
FROM pairs JOIN paragraphs AS a ON a.id = one JOIN paragraphs AS b ON b.id = other
ORDER BY a.body = b.body, greatest(length(a.body), length(b.body)) > 180, a.file = b.file,
    md5(a.body)
LIMIT 3;

SELECT (SELECT count(*) FROM paragraphs) AS items,
    count(*) AS results,
    count(*) - count(DISTINCT paragraph) AS twice
FROM signatures \gset

SELECT sum(n_tup_ins) AS inserted, sum(n_tup_upd + n_tup_del) AS churned
FROM pg_stat_user_tables WHERE schemaname = 'lease_claim' \gset

\echo
\echo 'Items:                          ' :items
\echo 'Results:                        ' :results
\echo 'Results committed twice:        ' :twice
\echo 'Queue rows inserted:            ' :inserted
\echo 'Queue rows updated or deleted:  ' :churned

SELECT :items <> :results OR :twice > 0 OR :churned > 0
    OR EXISTS (SELECT FROM lease_claim.verify('minhash')) AS broken \gset
\if :broken
    SELECT lease_claim.verify('minhash');
    DO $$ BEGIN RAISE 'the totals are not what lease_claim promises'; END $$;
\endif
