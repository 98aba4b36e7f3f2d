/** The namespace's entry in the sandbox's endpoints.json. */
export const namespace = JSON.parse(process.env.NAMESPACE);

/** Runs the cases at once, and prints one JSON object: for each, null or its failure. */
export async function report(cases) {
  const outcomes = await Promise.all(
    Object.entries(cases).map(([name, run]) =>
      run().then(
        () => [name, null],
        (error) => [name, String(error.stack)],
      ),
    ),
  );
  console.log(JSON.stringify(Object.fromEntries(outcomes)));
}
